//! With no cluster, churnguard's own certificate lives in memory, and this renews it.

use std::sync::Arc;

use super::job::Job;
use crate::tls::{CertificateSpec, SecretContents, Tls};
use crate::util::{Span, Time};

pub struct LocalCertificate {
    tls: Arc<Tls>,
    spec: CertificateSpec,
    contents: SecretContents,
}

impl LocalCertificate {
    pub fn start(tls: Arc<Tls>, spec: CertificateSpec) -> anyhow::Result<Self> {
        let mut local = LocalCertificate {
            tls,
            spec,
            contents: SecretContents::default(),
        };
        local.renew(Time::now())?;
        Ok(local)
    }

    fn renew(&mut self, now: Time) -> anyhow::Result<()> {
        self.contents = self.contents.renewed(&self.spec, true, now)?;
        self.tls.set_identity(self.contents.identity())
    }
}

impl Job for LocalCertificate {
    const NAME: &'static str = "local certificate";

    async fn run(&mut self) {
        loop {
            tokio::time::sleep(self.spec.lifetime.times(0.05).min(Span::secs(3600)).into()).await;
            if let Err(error) = self.renew(Time::now()) {
                tracing::error!(
                    cause = format!("{error:#}"),
                    "the certificate could not be renewed"
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::Metrics;

    #[test]
    fn serves_a_new_certificate_before_the_old_one_expires() {
        let tls = Arc::new(Tls::new(Arc::new(Metrics::new(&[])), |_| {}));
        let spec = CertificateSpec {
            names: ["localhost".to_owned()].into(),
            lifetime: Span::secs(1000),
        };
        let mut local = LocalCertificate::start(tls.clone(), spec).unwrap();
        let first = tls.identity();
        local.renew(Time::now() + Span::secs(100)).unwrap();
        assert_eq!(tls.identity(), first);
        local.renew(Time::now() + Span::secs(900)).unwrap();
        assert_ne!(tls.identity(), first);
    }
}
