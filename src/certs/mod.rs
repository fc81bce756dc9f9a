//! Makes and rotates churnguard's own CA and serving certificate.
//!
//! A new CA joins the bundle first, signs only once callers trust it, and the old one stays in the
//! bundle until it expires. So no call fails, whichever certificate a replica has at the moment.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use anyhow::Context;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use x509_parser::extensions::GeneralName;

use crate::server::tls::Identity;
use crate::util::{Span, Time};

const CA_LIFETIMES: f64 = 4.0;
/// For callers whose clocks are behind.
const BACKDATE_SECONDS: i64 = 3600;
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

pub struct Certificate {
    pub expires: Time,
    names: BTreeSet<String>,
}

impl Certificate {
    /// Reads the first certificate in the PEM text.
    pub fn read(pem: &str) -> anyhow::Result<Self> {
        let first = blocks(pem).next().context("there is no PEM certificate")?;
        let (_, block) =
            x509_parser::pem::parse_x509_pem(first.as_bytes()).ok().context("the certificate is damaged")?;
        let certificate = block.parse_x509().ok().context("the certificate is damaged")?;
        let name = |name: &GeneralName| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let address =
                    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                Some(address.ok()?.to_string())
            }
            _ => None,
        };
        let extension = certificate.subject_alternative_name().ok().flatten();
        let names = extension.iter().flat_map(|names| &names.value.general_names).filter_map(name).collect();
        Ok(Certificate { expires: Time::from_secs(certificate.validity().not_after.timestamp()), names })
    }
}

fn blocks(pem: &str) -> impl Iterator<Item = String> {
    pem.split(BEGIN).skip(1).filter_map(|rest| Some(format!("{BEGIN}{}{END}\n", rest.split_once(END)?.0)))
}

pub fn only_certificates(pem: &str) -> String {
    blocks(pem).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Pair {
    certificate: String,
    key: String,
}

impl Pair {
    /// How long it has left. A damaged pair has no time left.
    fn remaining(&self, now: Time) -> Span {
        let certificate = Certificate::read(&self.certificate).ok().filter(|_| KeyPair::from_pem(&self.key).is_ok());
        certificate.map_or(Span::ZERO, |certificate| certificate.expires - now)
    }

    fn authority(lifetime: Span, now: Time) -> anyhow::Result<Self> {
        let mut params = dated(Vec::new(), lifetime.times(CA_LIFETIMES), now)?;
        params.distinguished_name.push(DnType::CommonName, format!("churnguard CA {now}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Ok(Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    fn sign(&self, names: BTreeSet<String>, lifetime: Span, now: Time) -> anyhow::Result<Self> {
        let mut params = dated(names.into_iter().collect(), lifetime.min(self.remaining(now)), now)?;
        params.distinguished_name.push(DnType::CommonName, "churnguard");
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let (key, issuer) =
            (KeyPair::generate()?, Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?);
        Ok(Pair { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }
}

fn dated(names: Vec<String>, lifetime: Span, now: Time) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.not_before = time::OffsetDateTime::from_unix_timestamp(now.as_secs() - BACKDATE_SECONDS)?;
    params.not_after = time::OffsetDateTime::from_unix_timestamp((now + lifetime).as_secs())?;
    Ok(params)
}

/// All that the Secret holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Material {
    serving: Pair,
    signer: Pair,
    /// In the bundle, and not yet signing.
    next_signer: Option<Pair>,
    bundle: String,
}

pub struct Wanted {
    pub names: BTreeSet<String>,
    /// Of a serving certificate.
    pub lifetime: Span,
}

impl Material {
    pub fn identity(&self) -> Identity {
        Identity { chain: self.serving.certificate.clone(), key: self.serving.key.clone(), bundle: self.bundle.clone() }
    }

    pub fn is_usable(&self, now: Time) -> bool {
        self.serving.remaining(now) > Span::ZERO
    }

    pub fn from_entries(entry: impl Fn(&str) -> String) -> Self {
        let pair = |name: &str| Pair { certificate: entry(&format!("{name}.crt")), key: entry(&format!("{name}.key")) };
        let next_signer = Some(pair("next-signer")).filter(|pair| !pair.certificate.is_empty());
        Material { serving: pair("tls"), signer: pair("signer"), next_signer, bundle: entry("ca.crt") }
    }

    pub fn entries(&self) -> BTreeMap<String, String> {
        let pairs =
            [("tls", Some(&self.serving)), ("signer", Some(&self.signer)), ("next-signer", self.next_signer.as_ref())];
        let entries = |(name, pair): (&str, &Pair)| {
            [(format!("{name}.crt"), pair.certificate.clone()), (format!("{name}.key"), pair.key.clone())]
        };
        let present = pairs.into_iter().filter_map(|(name, pair)| Some((name, pair?)));
        present.flat_map(entries).chain([("ca.crt".to_owned(), self.bundle.clone())]).collect()
    }

    /// Takes whichever step is due. `is_trusted` says that callers have had the bundle for a while.
    pub fn renewed(&self, wanted: &Wanted, is_trusted: bool, now: Time) -> anyhow::Result<Self> {
        let Wanted { lifetime, .. } = *wanted;
        let mut next = self.clone();
        next.next_signer = next.next_signer.filter(|pair| pair.remaining(now) > Span::ZERO);
        let left = self.signer.remaining(now);
        if left == Span::ZERO || (next.next_signer.is_some() && (is_trusted || left < lifetime.times(0.1))) {
            next.signer = next.next_signer.take().map_or_else(|| Pair::authority(lifetime, now), Ok)?;
        } else if left < lifetime.times(1.5) && next.next_signer.is_none() {
            next.next_signer = Some(Pair::authority(lifetime, now)?);
        }

        // Names are only ever added, so that replicas with different flags do not take turns.
        let current =
            Certificate::read(&self.serving.certificate).map(|certificate| certificate.names).unwrap_or_default();
        let is_expiring = self.serving.remaining(now) < lifetime.min(left).times(1.0 / 3.0);
        if next.signer != self.signer || is_expiring || !current.is_superset(&wanted.names) {
            next.serving = next.signer.sign(&current | &wanted.names, lifetime, now)?;
        }

        let is_valid = |pem: &String| Certificate::read(pem).is_ok_and(|certificate| certificate.expires > now);
        next.bundle = blocks(&self.bundle).filter(is_valid).collect();
        for pem in [Some(&next.signer), next.next_signer.as_ref()]
            .into_iter()
            .flatten()
            .flat_map(|pair| blocks(&pair.certificate))
        {
            if !next.bundle.contains(&pem) {
                next.bundle.push_str(&pem);
            }
        }
        Ok(next)
    }
}
