//! Notices, sent to receivers that the tests play.

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;
use serde_json::{Value, json};

use crate::harness::{Sql, Stack, text, wait_for, wait_until};

const SECRET: &str = "a-secret-that-only-the-two-ends-know";
const SCHEMA: &str = r#"
create table "<!here>" (id int primary key, name text);
insert into "<!here>" values (1, 'Private Name'), (2, 'Private Name');
"#;

struct Receiver(TcpListener);

/// A request that has not been answered yet.
struct Delivery {
    socket: TcpStream,
    headers: HashMap<String, String>,
    body: String,
}

impl Receiver {
    fn configure(stack: &Stack, settings: &str) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut config = OpenOptions::new()
            .append(true)
            .open(stack.home.join("config.toml"))
            .unwrap();
        writeln!(
            config,
            "\n[[notices]]\nurl = 'http://{}/secret-path'\n{settings}",
            listener.local_addr().unwrap()
        )
        .unwrap();
        Self(listener)
    }

    fn next(&self) -> Delivery {
        let (socket, _) = wait_for("a notice", || self.0.accept().ok());
        socket.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(&socket);
        let head = reader
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty());
        let headers: HashMap<String, String> = head
            .filter_map(|line| {
                line.split_once(": ")
                    .map(|(name, value)| (name.into(), value.into()))
            })
            .collect();
        let mut body = String::new();
        reader
            .take(headers["content-length"].parse().unwrap())
            .read_to_string(&mut body)
            .unwrap();
        Delivery {
            socket,
            headers,
            body,
        }
    }
}

impl Delivery {
    fn answer(mut self, status: u16) -> Value {
        write!(
            self.socket,
            "HTTP/1.1 {status} Answer\r\ncontent-length: 0\r\n\r\n"
        )
        .unwrap();
        assert!(!self.body.contains("Private"), "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

fn hold(stack: &Stack, id: i32) -> Value {
    let sql = format!(r#"delete from "<!here>" where id = {id} and name = 'Private Name'"#);
    stack.mcp().fails(
        "write",
        json!({ "sql": sql, "intent": "Forget Private Name" }),
    )["approval"]
        .take()
}

#[test]
fn a_webhook_is_signed_retried_and_sent_once() {
    let mut stack = Stack::installed(SCHEMA, "--write public.*");
    let receiver = Receiver::configure(&stack, &format!("kind = 'webhook'\nsecret = '{SECRET}'"));
    stack.serve();
    let approval = hold(&stack, 1);

    // Writes go on while the receiver keeps the engine waiting.
    let stalled = receiver.next();
    let insert = json!({ "sql": r#"insert into "<!here>" values (3, 'Private Name')"#, "intent": "Add Private Name" });
    let change = stack.mcp().call("write", insert);
    stalled.answer(500);

    let retry = receiver.next();
    let signed = format!(
        "{}.{}.{}",
        retry.headers["webhook-id"], retry.headers["webhook-timestamp"], retry.body
    );
    let signature = STANDARD
        .decode(
            retry.headers["webhook-signature"]
                .strip_prefix("v1,")
                .unwrap(),
        )
        .unwrap();
    hmac::verify(
        &hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()),
        signed.as_bytes(),
        &signature,
    )
    .unwrap();
    let notice = retry.answer(204);
    assert_eq!(notice["type"], "hold.pending");
    assert_eq!(
        (&notice["url"], &notice["headline"]),
        (&approval["approvalUrl"], &approval["headline"])
    );
    stack.engine().wait_for("not delivered");
    let log = stack.engine().text();
    assert!(
        !log.contains("secret-path") && !log.contains(SECRET),
        "{log}"
    );

    let mut admin = stack.admin();
    wait_until("the delivery to be noted", || {
        admin.value("select bool_and(due_at is null) from basalt_guard.notices") == "t"
    });
    stack.serve();
    let undo = stack.mcp().call(
        "request_revert",
        json!({ "changeId": change["changeId"], "intent": "Private Name was wrong" }),
    );
    let notice = receiver.next().answer(200);
    assert_eq!(
        (text(&notice["type"]), &notice["url"]),
        ("undo.pending", &undo["revertUrl"])
    );
    assert!(receiver.0.accept().is_err(), "the hold was announced again");
}

#[test]
fn slack_gets_a_link_and_no_markup_from_names() {
    let mut stack = Stack::installed(SCHEMA, "--write public.*");
    let receiver = Receiver::configure(&stack, "kind = 'slack'");
    stack.serve();
    let approval = hold(&stack, 2);
    let message = receiver.next().answer(200);
    let message = text(&message["text"]);
    assert!(
        message.contains("&lt;!here&gt;")
            && message.ends_with(&format!("<{}|Review>", text(&approval["approvalUrl"]))),
        "{message}"
    );
}

#[test]
fn a_notice_is_lent_to_one_engine_at_a_time() {
    let stack = Stack::serving(SCHEMA, "--write public.*");
    let id = hold(&stack, 1)["approvalId"].take();
    let claim = "select basalt.claim_notices(sha256('a destination'))";
    let (mut first, mut second) = (stack.direct(), stack.direct());
    assert_eq!(first.json(claim), json!([id]));
    assert_eq!(second.json(claim), json!([]));

    // The first engine died with it, and the loan runs out.
    stack
        .admin()
        .run("update basalt_guard.notices set due_at = now()");
    assert_eq!(second.json(claim), json!([id]));
    assert_eq!(
        stack
            .add_agent("--write public.*")
            .direct()
            .json("select basalt.claim_notices(sha256('another'))"),
        json!([])
    );
}
