//! Cancel requests, which travel on a connection of their own.

use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::dial::{self, Route};
use super::{Target, frames};

const CANCEL_REQUEST: i32 = 80_877_102;

#[derive(Clone)]
pub struct Canceller(Arc<Request>);

struct Request {
    target: Target,
    route: Route,
    /// The body of `BackendKeyData`.
    key: Bytes,
}

impl Canceller {
    pub(super) fn new(target: Target, route: Route, key: Bytes) -> Self {
        Self(Arc::new(Request { target, route, key }))
    }

    pub(super) fn process_id(&self) -> Option<i32> {
        frames::Fields::new(&self.0.key).i32().ok()
    }

    /// Cancels whatever the connection is running. The server hangs up only after it has signalled
    /// the backend, so a statement sent after this returns cannot be hit.
    pub async fn cancel(&self) {
        let Request { target, route, key } = &*self.0;
        let mut request = BytesMut::new();
        frames::put_counted(&mut request, |out| {
            out.put_i32(CANCEL_REQUEST);
            out.put_slice(key);
        });
        let delivery = dial::within_timeout(target, async {
            let mut stream = dial::open(target, route).await?;
            stream.write_all(&request).await?;
            stream.flush().await?;
            // Any end will do: Postgres closes without a TLS goodbye.
            let _ = stream.read_u8().await;
            Ok(())
        });
        if let Err(error) = delivery.await {
            tracing::warn!(%error, "a cancel request did not reach the database");
        }
    }
}
