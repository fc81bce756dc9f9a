//! Finds the resource and the namespace of a `TYPE/NAME`, as kubectl does.

use std::sync::Arc;

use anyhow::{Context as _, bail};

use crate::k8s::{Collection, Discovery};
use crate::loops::watch::Target;
use crate::model::is_custom_group;
use crate::util::list;

#[derive(Clone)]
pub struct NamedObject {
    pub of_type: Target,
    pub name: String,
}

impl std::str::FromStr for NamedObject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write TYPE/NAME, such as deploy/web";
        let of_type: Target = text.parse().map_err(|_| FORM)?;
        let name = of_type.name.clone().ok_or(FORM)?;
        Ok(NamedObject { of_type, name })
    }
}

impl NamedObject {
    pub async fn collection(&self, client: &kube::Client) -> anyhow::Result<Arc<Collection>> {
        let type_name = &self.of_type.type_name;
        let found = (self
            .of_type
            .resources(&Discovery::new(client.clone()))
            .await)
            .with_context(|| format!("cannot find the resource `{type_name}`"))?;
        // Kubernetes' own kinds come first, as they do for kubectl.
        let own = found
            .iter()
            .find(|one| !is_custom_group(&one.resource.group));
        match (own, found.as_slice()) {
            (Some(one), _) | (None, [one]) => Ok(one.clone()),
            (None, []) => bail!(
                "the cluster serves no resource `{type_name}`; `kubectl api-resources` lists them"
            ),
            (None, several) => bail!(
                "`{type_name}` could be {}; name one of these",
                list(several.iter().map(|one| one.name()), 5)
            ),
        }
    }
}
