//! The response of an AdmissionReview.

use std::collections::BTreeMap;

use base64::Engine;
use serde_json::json;

use crate::json::{push_quoted, to_json};
use crate::model::without_recreate_phrases;
use crate::util::{Span, printable};

/// Past 4,096 characters in all, the API server cuts every warning to 256.
const WARNINGS_BYTES: usize = 3800;
const MESSAGE_BYTES: usize = 700;
/// client-go blocks its caller through ten retries, so each wait is kept short.
const LONGEST_RETRY: Span = Span::secs(5);

/// What a denial tells its client to do, mildest first. Any code but these two makes Flux and
/// kubectl delete the object under `force`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Retry {
    /// 429. The client waits, and sends the same body again.
    After(Span),
    /// 403.
    #[default]
    Never,
}

#[derive(Debug, Default)]
pub struct Denial {
    pub messages: Vec<String>,
    pub retry: Retry,
}

#[derive(Debug, Default)]
pub struct Response {
    pub denial: Option<Denial>,
    /// JSON Patch operations, each as JSON text.
    pub patch: Vec<String>,
    pub warnings: Vec<String>,
    pub audit: BTreeMap<&'static str, String>,
    /// How long to wait before it is sent.
    pub delay: Span,
}

impl Response {
    pub fn result(&self) -> &'static str {
        match &self.denial {
            Some(denial) if denial.retry == Retry::Never => "denied",
            Some(_) => "throttled",
            None if self.patch.is_empty() => "allowed",
            None => "patched",
        }
    }

    pub fn to_review(&self, uid: &str) -> String {
        let mut out = String::with_capacity(if self.audit.is_empty() { 160 } else { 2048 });
        out.push_str(
            r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"#,
        );
        push_quoted(&mut out, uid);
        match &self.denial {
            Some(denial) => out.extend([r#","allowed":false,"status":"#, &denial.status()]),
            None => out.push_str(r#","allowed":true"#),
        }
        if self.denial.is_none() && !self.patch.is_empty() {
            out.push_str(r#","patchType":"JSONPatch","patch":""#);
            base64::prelude::BASE64_STANDARD
                .encode_string(format!("[{}]", self.patch.join(",")), &mut out);
            out.push('"');
        }
        if !self.warnings.is_empty() {
            out.extend([r#","warnings":"#, &to_json(&fit(&self.warnings))]);
        }
        if !self.audit.is_empty() {
            out.extend([r#","auditAnnotations":"#, &to_json(&self.audit)]);
        }
        out + "}}"
    }
}

impl Denial {
    fn status(&self) -> String {
        let message = without_recreate_phrases(&fit(&self.messages).join(" "));
        let status = match self.retry {
            Retry::Never => {
                json!({"status": "Failure", "code": 403, "reason": "Forbidden", "message": message})
            }
            Retry::After(wait) => {
                let seconds = wait
                    .clamp(Span::secs(1), LONGEST_RETRY)
                    .rounded()
                    .as_secs_f64() as u32;
                json!({"status": "Failure", "code": 429, "reason": "TooManyRequests", "message": message,
                       "details": {"retryAfterSeconds": seconds}})
            }
        };
        status.to_string()
    }
}

fn fit(messages: &[String]) -> Vec<String> {
    let mut total = 0;
    let mut shown: Vec<String> = (messages
        .iter()
        .map(|message| printable(message, MESSAGE_BYTES)))
    .take_while(|message| {
        total += message.len();
        total <= WARNINGS_BYTES
    })
    .collect();
    if shown.len() < messages.len() {
        shown.push(format!(
            "churnguard: {} more findings are not shown.",
            messages.len() - shown.len()
        ));
    }
    shown
}

#[cfg(test)]
mod tests {
    use kube::api::DynamicObject;
    use kube::core::admission::{AdmissionResponse, AdmissionReview};

    use super::*;

    fn read_back(response: &Response) -> AdmissionResponse {
        serde_json::from_str::<AdmissionReview<DynamicObject>>(&response.to_review("a\"b"))
            .unwrap()
            .response
            .unwrap()
    }

    #[test]
    fn a_rate_limit_is_a_429_with_a_short_retry_and_no_dangerous_word() {
        let denial = Denial {
            messages: vec!["immutable-db is immutable field".into()],
            retry: Retry::After(Span::secs(300)),
        };
        let read = read_back(&Response {
            denial: Some(denial),
            ..Response::default()
        });
        assert_eq!(
            (read.uid.as_str(), read.allowed, read.result.code),
            ("a\"b", false, 429)
        );
        assert_eq!(read.result.details.unwrap().retry_after_seconds, 5);
        assert_eq!(
            read.result.message,
            "immutable-db is\u{a0}immutable\u{a0}field"
        );
    }

    #[test]
    fn warnings_fit_what_the_api_server_passes_on() {
        let warnings = vec!["a\nb".repeat(100); 100];
        let warnings = read_back(&Response {
            warnings,
            denial: Some(Denial::default()),
            ..Response::default()
        })
        .warnings
        .unwrap();
        assert!(warnings.concat().len() < 4096 && !warnings.concat().contains('\n'));
        assert_eq!(
            warnings.last().unwrap(),
            "churnguard: 91 more findings are not shown."
        );
    }
}
