//! A plain client of the API server, which shows status codes and warnings and never retries.

use futures::{AsyncBufReadExt, Stream, StreamExt};
use http_body_util::BodyExt;
use kube::core::{ApiResource, GroupVersionKind};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Api(kube::Client);

#[derive(Debug, Default)]
pub struct Reply {
    /// Zero if there was no answer.
    pub code: u16,
    pub text: String,
    pub warnings: Vec<String>,
    pub retry_after: Option<String>,
}

impl Reply {
    pub fn body(&self) -> Value {
        self.text.parse().unwrap_or_default()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.code), "{self:?}");
        self.body()
    }

    /// It passed, with no warning.
    #[track_caller]
    pub fn quiet(&self) -> Value {
        assert_eq!(self.warnings, [""; 0]);
        self.ok()
    }

    /// It passed, with one warning that has these words.
    #[track_caller]
    pub fn warned(&self, words: &str) -> Value {
        assert!(
            self.warnings.len() == 1 && self.warnings[0].contains(words),
            "no single warning with {words:?}: {self:?}"
        );
        self.ok()
    }

    #[track_caller]
    pub fn refused(&self, code: u16, words: &str) {
        assert!(
            self.code == code && self.body()["message"].as_str().unwrap().contains(words),
            "no {code} with {words:?}: {self:?}"
        );
    }
}

/// The path of the object's collection.
pub fn collection(object: &Value) -> String {
    let api_version = object["apiVersion"].as_str().unwrap();
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(
        "",
        "",
        object["kind"].as_str().unwrap(),
    ))
    .plural;
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .map(|name| format!("/namespaces/{name}"))
        .unwrap_or_default();
    format!(
        "/{}/{api_version}{namespace}/{plural}",
        if api_version == "v1" { "api" } else { "apis" }
    )
}

pub fn path(object: &Value) -> String {
    format!(
        "{}/{}",
        collection(object),
        object["metadata"]["name"].as_str().unwrap()
    )
}

pub fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}

impl Api {
    pub fn new(port: u16, ca: &str, token: &str, manager: &str) -> Self {
        let mut config = kube::Config::new(format!("https://127.0.0.1:{port}").parse().unwrap());
        config.root_cert = Some(vec![
            CertificateDer::from_pem_slice(ca.as_bytes())
                .unwrap()
                .to_vec(),
        ]);
        config.auth_info.token = Some(token.to_owned().into());
        config.default_retry = false;
        config
            .headers
            .push((http::header::USER_AGENT, manager.parse().unwrap()));
        Api(config.try_into().unwrap())
    }

    pub async fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type)
            .body(body.into())
            .unwrap();
        let (head, body) = match self.0.send(request).await {
            Ok(response) => response.into_parts(),
            Err(error) => {
                return Reply {
                    text: error.to_string(),
                    ..Reply::default()
                };
            }
        };
        let header = |name| {
            head.headers
                .get_all(name)
                .iter()
                .map(|value| String::from_utf8_lossy(value.as_bytes()).replace("\\\"", "\""))
        };
        let warnings = header("warning")
            .filter(|warning| warning.contains("churnguard"))
            .collect();
        let (code, retry_after) = (head.status.as_u16(), header("retry-after").next());
        let bytes = body
            .collect()
            .await
            .map(|body| body.to_bytes())
            .unwrap_or_default();
        Reply {
            code,
            text: String::from_utf8_lossy(&bytes).into_owned(),
            warnings,
            retry_after,
        }
    }

    pub async fn read(&self, path: &str) -> Reply {
        self.send("GET", path, "application/json", &Value::Null)
            .await
    }

    pub async fn get(&self, object: &Value) -> Value {
        self.read(&path(object)).await.ok()
    }

    pub async fn exists(&self, object: &Value) -> bool {
        let reply = self.read(&path(object)).await;
        assert!([200, 404].contains(&reply.code), "{reply:?}");
        reply.code == 200
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.read(path).await.ok()["items"].take()).unwrap()
    }

    pub async fn create(&self, object: &Value) -> Reply {
        self.send("POST", &collection(object), "application/json", object)
            .await
    }

    pub async fn create_dry_run(&self, object: &Value) -> Reply {
        self.send(
            "POST",
            &(collection(object) + "?dryRun=All"),
            "application/json",
            object,
        )
        .await
    }

    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) {
        futures::stream::iter(objects)
            .for_each_concurrent(
                16,
                |object| async move { drop(self.create(&object).await.ok()) },
            )
            .await;
    }

    pub async fn put(&self, object: &Value) -> Reply {
        self.send("PUT", &path(object), "application/json", object)
            .await
    }

    /// Reads, edits and writes back, again on a conflict, as a controller does.
    pub async fn update(&self, object: &Value, edit: impl Fn(&mut Value)) -> Reply {
        for _ in 0..50 {
            let mut latest = self.get(object).await;
            edit(&mut latest);
            let reply = self.put(&latest).await;
            if reply.code != 409 {
                return reply;
            }
        }
        panic!("50 conflicts in a row");
    }

    pub async fn patch(&self, object: &Value, patch: Value) -> Reply {
        self.patch_at(object, "", patch).await
    }

    /// `suffix` is a subresource or a query.
    pub async fn patch_at(&self, object: &Value, suffix: &str, patch: Value) -> Reply {
        self.send(
            "PATCH",
            &(path(object) + suffix),
            "application/merge-patch+json",
            &patch,
        )
        .await
    }

    pub async fn apply(&self, object: &Value, manager: &str) -> Reply {
        self.send(
            "PATCH",
            &format!("{}?fieldManager={manager}", path(object)),
            "application/apply-patch+yaml",
            object,
        )
        .await
    }

    pub async fn delete(&self, object: &Value) -> Reply {
        self.send(
            "DELETE",
            &path(object),
            "application/json",
            &json!({"propagationPolicy": "Background"}),
        )
        .await
    }

    /// Each version that is stored after that of `object`.
    pub async fn watch(&self, object: &Value) -> impl Stream<Item = Value> + Unpin + Send + use<> {
        let name = object["metadata"]["name"].as_str().unwrap();
        self.watch_all(
            &collection(object),
            &format!("metadata.name={name}"),
            object,
        )
        .await
    }

    /// The same for a collection, with `since` an object or a list.
    pub async fn watch_all(
        &self,
        collection: &str,
        fields: &str,
        since: &Value,
    ) -> impl Stream<Item = Value> + Unpin + Send + use<> {
        let url = format!(
            "{collection}?watch=1&timeoutSeconds=900&fieldSelector={fields}&resourceVersion={}",
            version(since)
        );
        let lines = self
            .0
            .request_stream(http::Request::get(url).body(Vec::new()).unwrap())
            .await
            .unwrap()
            .lines();
        lines
            .take_while(|line| std::future::ready(line.is_ok()))
            .map(|line| line.unwrap().parse::<Value>().unwrap()["object"].take())
            .boxed()
    }

    /// How many versions have been stored since that of `object`.
    pub async fn versions_since(&self, object: &Value) -> usize {
        let latest = self.get(object).await;
        if version(&latest) == version(object) {
            return 0;
        }
        1 + self
            .watch(object)
            .await
            .take_while(|seen| std::future::ready(version(seen) != version(&latest)))
            .count()
            .await
    }

    pub async fn events(&self, reason: &str) -> Vec<Value> {
        self.list(&format!("/api/v1/events?fieldSelector=reason={reason}"))
            .await
    }
}
