//! Reads objects of any kind as JSON text, so that one reader serves reviews, files and clusters.

use std::borrow::Cow;

use kube::api::{ApiResource, ListParams, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Resource};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::error::{ApiError, timely};
use crate::json::Document;
use crate::review::Object;

/// Small enough that a page of large workloads is a few megabytes.
pub const PAGE_SIZE: u32 = 200;

/// An object as the API server sent it: whole, or only its metadata.
#[derive(Clone, Debug)]
pub struct Raw<const METADATA_ONLY: bool> {
    /// Just enough for kube's watcher.
    meta: ObjectMeta,
    json: Document<'static>,
}

pub type Whole = Raw<false>;
pub type Metadata = Raw<true>;

impl<const METADATA_ONLY: bool> Raw<METADATA_ONLY> {
    pub fn object(&self) -> Object<'_> {
        Object::new(self.json.root())
    }
}

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for Raw<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(input)?.into();
        let json = Document::parse(text.into_string()).map_err(de::Error::custom)?;
        let [name, namespace, resource_version] = json
            .root()
            .get("metadata")
            .pick(["name", "namespace", "resourceVersion"])
            .map(|field| field.as_str().map(Cow::into_owned));
        Ok(Raw { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl<const METADATA_ONLY: bool> Resource for Raw<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

/// One kind in one cluster.
#[derive(Clone)]
pub struct Collection {
    pub client: Client,
    pub resource: ApiResource,
    pub is_namespaced: bool,
    /// Those of `status` and `scale` that it has.
    pub subresources: Vec<&'static str>,
}

impl Collection {
    pub fn of<K: Resource<DynamicType = ()>>(client: &Client, is_namespaced: bool) -> Self {
        Collection {
            client: client.clone(),
            resource: ApiResource::erase::<K>(&()),
            is_namespaced,
            subresources: Vec::new(),
        }
    }

    /// `deployments.apps`.
    pub fn name(&self) -> String {
        format!("{}.{}", self.resource.plural, self.resource.group).trim_end_matches('.').to_owned()
    }

    /// An empty namespace means all of them.
    pub fn api<const METADATA_ONLY: bool>(&self, namespace: &str) -> Api<Raw<METADATA_ONLY>> {
        match self.is_namespaced && !namespace.is_empty() {
            true => Api::namespaced_with(self.client.clone(), namespace, &self.resource),
            false => Api::all_with(self.client.clone(), &self.resource),
        }
    }

    /// `None` only if the API server says that this very object does not exist. A 404 for the whole
    /// resource, or from a proxy, is an error.
    pub async fn get<const METADATA_ONLY: bool>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Raw<METADATA_ONLY>>, ApiError> {
        if !is_path_segment(name) || (self.is_namespaced && !is_path_segment(namespace)) {
            return Err(ApiError::Other("no object can have that name".to_owned()));
        }
        let is_about_object = |status: &kube::core::Status| {
            status.code == 404
                && status
                    .details
                    .as_ref()
                    .is_some_and(|details| details.name == name && details.kind == self.resource.plural)
        };
        timely(async {
            match self.api(namespace).get(name).await {
                Err(kube::Error::Api(status)) if is_about_object(&status) => Ok(None),
                other => other.map(Some),
            }
        })
        .await
    }

    /// Visits every object, a page at a time.
    pub async fn list<const METADATA_ONLY: bool>(
        &self,
        namespace: &str,
        mut visit: impl FnMut(&Object),
    ) -> Result<(), ApiError> {
        let mut page = None;
        loop {
            page = self.page::<METADATA_ONLY>(namespace, page, &mut visit).await?;
            if page.is_none() {
                return Ok(());
            }
        }
    }

    /// Visits one page, and returns the token of the next.
    pub async fn page<const METADATA_ONLY: bool>(
        &self,
        namespace: &str,
        token: Option<String>,
        mut visit: impl FnMut(&Object),
    ) -> Result<Option<String>, ApiError> {
        if !namespace.is_empty() && !is_path_segment(namespace) {
            return Err(ApiError::Other("no namespace can have that name".to_owned()));
        }
        let limit = Some(if METADATA_ONLY { 500 } else { PAGE_SIZE });
        let params = ListParams { limit, continue_token: token, ..ListParams::default() };
        let page = timely(self.api::<METADATA_ONLY>(namespace).list(&params)).await?;
        page.items.iter().for_each(|item| visit(&item.object()));
        Ok(page.metadata.continue_.filter(|token| !token.is_empty()))
    }
}

/// Names come from users' text and go into URLs, where they must not turn into another request.
pub fn is_path_segment(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b':');
    (1..=253).contains(&name.len()) && name.bytes().all(is_plain) && name != "." && name != ".."
}
