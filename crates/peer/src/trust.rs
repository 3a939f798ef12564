//! Who counts as a node of this cluster: whoever holds the key that follows from the root user and password.
//!
//! A connection starts with a preamble in the clear, which tells it from an S3 request on the same port and names
//! the protocol's version. TLS 1.3 follows, in which both ends prove that they hold the key (RFC 7250).

use std::io;
use std::sync::Arc;

use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use seams::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// Neither HTTP nor TLS starts with it.
pub const FIRST_BYTE: u8 = 0;
const MAGIC: &[u8; 10] = b"\0shardwell";
/// Nodes work together only if they have the same.
pub(crate) const PROTOCOL: u16 = 3;
/// What comes before the seed in the PKCS #8 form of an Ed25519 key (RFC 8410).
const ED25519_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];
/// rustls would read and write a record or a few at a time.
const SOCKET_BYTES: usize = 128 << 10;

pub struct Trust {
    connector: TlsConnector,
    acceptor: TlsAcceptor,
    pub(crate) protocol: u16,
}

impl Trust {
    /// Takes a moment. Anyone may see the public key, so each guess at the password must cost as much.
    pub fn new(user: &str, password: &str) -> Self {
        Self::of_key(crate::key_of_password(password, format!("shardwell nodes of {user}").as_bytes()))
    }

    pub fn of_key(key: [u8; 32]) -> Self {
        Self::of_seed(key).expect("any seed is a key")
    }

    fn of_seed(seed: [u8; 32]) -> Result<Self, Error> {
        let provider =
            CryptoProvider { cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256], ..default_provider() };
        let private = PrivateKeyDer::Pkcs8([&ED25519_PREFIX[..], &seed].concat().into());
        let private = provider.key_provider.load_private_key(private)?;
        let public = private.public_key().ok_or(Error::NoCertificatesPresented)?.to_vec();
        let key = Arc::new(CertifiedKey::new(vec![public.clone().into()], private));
        let verifier = Arc::new(SameKey { public, algorithms: provider.signature_verification_algorithms });
        let (provider, versions) = (Arc::new(provider), [&rustls::version::TLS13]);

        let client = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key.clone())));
        let mut server = rustls::ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
        server.send_tls13_tickets = 0;
        Ok(Self { connector: Arc::new(client).into(), acceptor: Arc::new(server).into(), protocol: PROTOCOL })
    }

    async fn exchange_preambles(
        &self,
        stream: Box<dyn Stream>,
        read_already: usize,
    ) -> io::Result<impl Stream + use<>> {
        let (mut stream, mut magic) = (BufReader::with_capacity(SOCKET_BYTES, stream), *MAGIC);
        stream.write_all(&[&MAGIC[..], &self.protocol.to_le_bytes()].concat()).await?;
        if stream.read_exact(&mut magic[read_already..]).await.is_err() || magic != *MAGIC {
            return Err(io::Error::other("it does not answer as a node of a cluster"));
        }
        match stream.read_u16_le().await? {
            theirs if theirs == self.protocol => Ok(stream),
            theirs => Err(io::Error::other(format!(
                "it speaks version {theirs} of the nodes' protocol, and this node version {}; run one release on both",
                self.protocol
            ))),
        }
    }

    pub(crate) async fn connect(&self, stream: Box<dyn Stream>) -> io::Result<impl Stream + use<>> {
        let (stream, name) =
            (self.exchange_preambles(stream, 0).await?, ServerName::try_from("node").expect("it is a name"));
        let secured = self.connector.connect_with(name, stream, |tls| tls.set_buffer_limit(Some(SOCKET_BYTES))).await;
        secured.map_err(|error| match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(Error::InvalidCertificate(_)) => io::Error::other(
                "it has another secret; give every node the same SHARDWELL_ROOT_USER and SHARDWELL_ROOT_PASSWORD",
            ),
            _ => error,
        })
    }

    pub(crate) async fn accept(&self, stream: Box<dyn Stream>) -> io::Result<impl Stream + use<>> {
        let stream = self.exchange_preambles(stream, 1).await?;
        self.acceptor.accept_with(stream, |tls| tls.set_buffer_limit(Some(SOCKET_BYTES))).await
    }
}

#[derive(Debug)]
struct SameKey {
    public: Vec<u8>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl SameKey {
    fn check(&self, presented: &CertificateDer<'_>) -> Result<(), Error> {
        if **presented == *self.public { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// What the two verifier traits have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let public = SubjectPublicKeyInfoDer::from(self.public.as_slice());
            verify_tls13_signature_with_raw_key(message, &public, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(presented).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(presented).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}
