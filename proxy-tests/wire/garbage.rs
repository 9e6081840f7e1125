//! Damaged input ends at worst its own connection.

use fastrand::Rng;

use super::raw::{Frames, Raw, counted};
use super::{count, writer};
use crate::harness::Stack;

fn damage(random: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..random.usize(1..4) {
        let place = random.usize(..bytes.len());
        match random.u8(..5) {
            0 => bytes[place] = random.u8(..),
            1 => bytes[place] = random.choice([0, 1, 0x7f, 0xff]).unwrap(),
            2 => bytes.insert(place, random.u8(..)),
            3 if bytes.len() > 1 => drop(bytes.remove(place)),
            _ => bytes[place] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

#[track_caller]
fn assert_unharmed(stack: &mut Stack) {
    assert_eq!(
        writer(stack).query("select count(*) from leads").value(),
        "100"
    );
    assert_eq!(count(stack, "leads where score <> 0"), 0);
    let log = stack.engine().text();
    assert!(!log.contains("panicked") && !log.contains("ERROR"), "{log}");
}

#[test]
fn damaged_requests_do_no_harm() {
    let mut stack = Stack::crm();
    let url = stack.wire_url();
    let requests = [
        Frames::new().parse("s", "select id, name from leads where id = $1"),
        Frames::new().describe(b'S', "s"),
        Frames::new().bind_as("p", "s", &[1], &[Some(&[0, 0, 0, 1])], &[1, 0]),
        Frames::new().describe(b'P', "p"),
        Frames::new().execute("p", 1),
        Frames::new().flush(),
        Frames::new().close(b'P', "p"),
        Frames::new().run("update leads set score = $1", &["1"]),
        Frames::new().sync(),
        Frames::new().query("select name from leads where id = 1"),
    ];
    let mut random = Rng::with_seed(5);
    for _ in 0..150 {
        let mut raw = Raw::to(&url);
        let victim = random.usize(..requests.len());
        for (place, Frames(bytes)) in requests.iter().enumerate() {
            raw.send_bytes(&match bytes.len() {
                _ if place != victim => bytes.clone(),
                // Damage under a true length gets past the framing.
                6.. if random.bool() => [
                    vec![bytes[0]],
                    counted(&damage(&mut random, bytes[5..].to_vec())),
                ]
                .concat(),
                _ => damage(&mut random, bytes.clone()),
            });
        }
        raw.send(&Frames::new().sync().frame(b'X', &[]));
        raw.finish_sending();
        let replies = raw.until_end().to_string();
        assert!(!replies.contains("basalt."), "{replies}");
    }
    assert_unharmed(&mut stack);
}

#[test]
fn damaged_logins_do_no_harm() {
    let mut stack = Stack::crm();
    let url = stack.wire_url();
    let startup =
        counted(format!("\0\x03\0\0user\0{}\0options\0-c jit=off\0\0", stack.agent).as_bytes());
    let scram = Frames::new()
        .frame(b'p', b"SCRAM-SHA-256\0\0\0\0\x0bn,,n=,r=abc")
        .frame(b'p', b"c=biws,r=abc,p=AAAA");
    let mut random = Rng::with_seed(6);
    for _ in 0..300 {
        let mut raw = Raw::unannounced(&url);
        raw.send_bytes(&damage(&mut random, [&startup[..], &scram.0].concat()));
        raw.finish_sending();
        assert_eq!(raw.until_end().count(b'Z'), 0);
    }
    assert_unharmed(&mut stack);
}
