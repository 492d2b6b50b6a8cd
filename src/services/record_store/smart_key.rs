//! The private key that signs a SMART client's assertions.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPairComponents, PublicKeyComponents};
use aws_lc_rs::signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA384, RsaKeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

const KEY_REQUIREMENT: &str = "the private key is neither RSA with at least 2048 bits nor EC on the curve P-384";

pub(super) enum SmartKey {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
}

impl SmartKey {
    pub fn from_pem(pem: &[u8]) -> Result<Self, String> {
        let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| "the private key is not unencrypted PEM")?;
        let der = key.secret_der();
        let rsa_key = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).map(Self::Rsa);
        rsa_key
            .or_else(|_| EcdsaKeyPair::from_private_key_der(&ECDSA_P384_SHA384_FIXED_SIGNING, der).map(Self::Ecdsa))
            .map_err(|_| KEY_REQUIREMENT.to_owned())
    }

    /// Returns the only private key of the JSON Web Key Set `json` that has `key_id`, if one is given, and its id.
    pub fn from_key_set(json: &[u8], key_id: Option<&str>) -> Result<(Self, String), String> {
        let key_set: Value = serde_json::from_slice(json).map_err(|_| "jwks_file is not JSON")?;
        let is_candidate = |key: &&Value| key.get("d").is_some() && key_id.is_none_or(|id| key["kid"] == id);
        let candidates: Vec<_> = key_set["keys"].as_array().into_iter().flatten().filter(is_candidate).collect();
        let [key] = candidates[..] else {
            return Err(format!("jwks_file has {} private keys that `kid` allows, expected 1", candidates.len()));
        };
        let key_id = key["kid"].as_str().ok_or("the private key in jwks_file has no kid")?;
        Ok((Self::from_web_key(key).ok_or(KEY_REQUIREMENT)?, key_id.to_owned()))
    }

    fn from_web_key(key: &Value) -> Option<Self> {
        let decode_member = |name: &str| BASE64_URL_SAFE_NO_PAD.decode(key[name].as_str()?.trim_end_matches('=')).ok();
        if key["kty"] == "EC" {
            let point = [vec![4], decode_member("x")?, decode_member("y")?].concat();
            let algorithm = &ECDSA_P384_SHA384_FIXED_SIGNING;
            let pair = EcdsaKeyPair::from_private_key_and_public_key(algorithm, &decode_member("d")?, &point);
            return pair.ok().map(Self::Ecdsa);
        }
        let components = KeyPairComponents {
            public_key: PublicKeyComponents { n: decode_member("n")?, e: decode_member("e")? },
            d: decode_member("d")?,
            p: decode_member("p")?,
            q: decode_member("q")?,
            dP: decode_member("dp")?,
            dQ: decode_member("dq")?,
            qInv: decode_member("qi")?,
        };
        RsaKeyPair::from_components(&components).ok().map(Self::Rsa)
    }

    pub fn get_algorithm(&self) -> &'static str {
        match self {
            Self::Rsa(_) => "RS384",
            Self::Ecdsa(_) => "ES384",
        }
    }

    /// Returns the signed JSON Web Token that has `header` and `claims`.
    pub fn sign_token(&self, header: &Value, claims: &Value) -> Result<String, String> {
        let message = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let random = SystemRandom::new();
        let signature = match self {
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA384, &random, message.as_bytes(), &mut signature).map(|()| signature)
            }
            Self::Ecdsa(key) => key.sign(&random, message.as_bytes()).map(|signature| signature.as_ref().to_vec()),
        };
        let signature = signature.map_err(|_| "the client assertion cannot be signed")?;
        Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }
}
