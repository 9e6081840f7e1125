//! The pages' sockets. A browser may reach `localhost` by IPv4 or IPv6, and whichever program
//! answers there speaks for the origin that passkeys sign for. So the pages take both.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};

pub struct Listener {
    configured: TcpListener,
    other_loopback: Option<TcpListener>,
}

impl Listener {
    /// Fails with `AddrInUse` only if `address` itself is taken.
    pub async fn bind(address: SocketAddr) -> io::Result<Self> {
        let configured = TcpListener::bind(address).await?;
        let port = configured.local_addr()?.port();
        let other_loopback = match address.ip() {
            IpAddr::V4(Ipv4Addr::LOCALHOST | Ipv4Addr::UNSPECIFIED) => {
                claim((Ipv6Addr::LOCALHOST, port).into()).await?
            }
            IpAddr::V6(Ipv6Addr::LOCALHOST) => claim((Ipv4Addr::LOCALHOST, port).into()).await?,
            _ => None,
        };
        Ok(Self {
            configured,
            other_loopback,
        })
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.configured.local_addr()
    }

    pub(super) async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let Some(other) = &self.other_loopback else {
            return self.configured.accept().await;
        };
        tokio::select! {
            accepted = self.configured.accept() => accepted,
            accepted = other.accept() => accepted,
        }
    }
}

/// `None` on a machine that lacks this kind of address, where nobody else can have it either.
async fn claim(address: SocketAddr) -> io::Result<Option<TcpListener>> {
    match TcpListener::bind(address).await {
        Ok(listener) => Ok(Some(listener)),
        Err(error)
            if error.kind() == ErrorKind::AddrNotAvailable
                || error.raw_os_error() == Some(nix::libc::EAFNOSUPPORT) =>
        {
            Ok(None)
        }
        Err(error) => Err(io::Error::other(format!(
            "the pages also need {address}, which is localhost too: {error}"
        ))),
    }
}
