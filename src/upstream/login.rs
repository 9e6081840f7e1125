//! The startup message and the server's request for a password.

use bytes::BufMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};

use super::frames::{self, Fields, length_word, put_cstr};
use super::{Error, Link, ServerError, Stream, Target};

const PROTOCOL_3_0: i32 = 3 << 16;

const OK: i32 = 0;
const CLEARTEXT: i32 = 3;
const MD5: i32 = 5;
const SASL: i32 = 10;
const SASL_CONTINUE: i32 = 11;
const SASL_FINAL: i32 = 12;

/// Returns once the server has sent `AuthenticationOk`. `startup` wins over the target's settings.
pub async fn log_in(
    link: &mut Link<Stream>,
    target: &Target,
    startup: &[(&str, &str)],
) -> Result<(), Error> {
    let fixed = [
        ("user", target.user()),
        ("database", target.database()),
        // With these two, Postgres reads a statement as the rules do.
        ("client_encoding", "UTF8"),
        ("standard_conforming_strings", "on"),
    ];
    let defaults = [("application_name", target.application_name())]
        .into_iter()
        .chain(target.get("options").map(|options| ("options", options)));
    let named_in = |list: &[(&str, &str)], name: &str| {
        list.iter().any(|other| other.0.eq_ignore_ascii_case(name))
    };
    let parameters = (defaults.filter(|(name, _)| !named_in(startup, name)))
        .chain(
            startup
                .iter()
                .copied()
                .filter(|(name, _)| !named_in(&fixed, name)),
        )
        .chain(fixed);
    frames::put_counted(&mut link.output, |out| {
        out.put_i32(PROTOCOL_3_0);
        for (name, value) in parameters {
            put_cstr(out, name);
            put_cstr(out, value);
        }
        out.put_u8(0);
    });
    authenticate(link, target).await
}

async fn authenticate(link: &mut Link<Stream>, target: &Target) -> Result<(), Error> {
    let (request, data) = next_request(link).await?;
    let method = match request {
        OK => "none",
        CLEARTEXT => "password",
        MD5 => "md5",
        SASL => "scram-sha-256",
        _ => {
            return Err(Error::Login(
                "the server asks for a login method other than a password",
            ));
        }
    };
    if !target.allows_login_by(method) {
        return Err(Error::Login(
            "the server's login method is not one in require_auth",
        ));
    }
    if request != SASL && target.is("channel_binding", "require") {
        return Err(NO_BINDING);
    }
    if request == OK {
        return Ok(());
    }
    let password = target.password().ok_or(Error::Login(
        "the server asks for a password, and none was given",
    ))?;
    match request {
        CLEARTEXT => frames::put(&mut link.output, b'p', |out| put_cstr(out, password)),
        MD5 => {
            let salt = Fields::new(&data).array()?;
            let hash = md5_hash(target.user().as_bytes(), password.as_bytes(), salt);
            frames::put(&mut link.output, b'p', |out| put_cstr(out, hash));
        }
        _ => scram(link, target, password, &data).await?,
    }
    expect(link, OK).await.map(drop)
}

const NO_BINDING: Error = Error::Login("channel_binding=require, but the server does not offer it");

async fn scram(
    link: &mut Link<Stream>,
    target: &Target,
    password: &str,
    mechanisms: &[u8],
) -> Result<(), Error> {
    let offers = |name: &str| {
        mechanisms
            .split(|&byte| byte == 0)
            .any(|one| one == name.as_bytes())
    };
    let hash = link
        .io
        .channel_binding()
        .filter(|_| !target.is("channel_binding", "disable"));
    let (mechanism, binding) = match hash {
        Some(hash) if offers(SCRAM_SHA_256_PLUS) => (
            SCRAM_SHA_256_PLUS,
            ChannelBinding::tls_server_end_point(hash),
        ),
        _ if target.is("channel_binding", "require") => return Err(NO_BINDING),
        _ if !offers(SCRAM_SHA_256) => {
            return Err(Error::Login("the server does not offer SCRAM-SHA-256"));
        }
        // Saying that we could have bound lets the server notice an offer removed on the way.
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let mut exchange = ScramSha256::new(password.as_bytes(), binding);
    frames::put(&mut link.output, b'p', |out| {
        put_cstr(out, mechanism);
        out.put_i32(length_word(exchange.message().len()));
        out.put_slice(exchange.message());
    });
    let unproven = |_| Error::Login("the server did not prove that it knows the password");
    exchange
        .update(&expect(link, SASL_CONTINUE).await?)
        .map_err(unproven)?;
    frames::put(&mut link.output, b'p', |out| {
        out.put_slice(exchange.message());
    });
    exchange
        .finish(&expect(link, SASL_FINAL).await?)
        .map_err(unproven)
}

async fn expect(link: &mut Link<Stream>, wanted: i32) -> Result<Vec<u8>, Error> {
    match next_request(link).await? {
        (request, data) if request == wanted => Ok(data),
        _ => Err(Error::Protocol("the server skipped a step of the login")),
    }
}

async fn next_request(link: &mut Link<Stream>) -> Result<(i32, Vec<u8>), Error> {
    loop {
        let message = link.next().await?;
        let mut fields = Fields::new(message.body());
        match message.tag {
            b'R' => return Ok((fields.i32()?, fields.rest().to_vec())),
            b'E' => return Err(ServerError::parse(message.body()).into()),
            // A notice, or the list of protocol options that the server does not know.
            b'N' | b'v' => {}
            _ => {
                return Err(Error::Protocol(
                    "the server did not answer as Postgres does",
                ));
            }
        }
    }
}
