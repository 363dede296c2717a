use std::{path::Path, process::Stdio, sync::Arc, time::Duration};

use countersign::upstreams::{
    exchange::{ANSWER_BYTES_MAX, HttpRequest, Unanswered},
    http::{HttpSettings, HttpUpstream},
    secrets::Secrets,
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    process::Command,
};
use url::Url;

use super::{PATIENCE, TOKEN, ada, bearer, closed_port};

const OK: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";

#[derive(Clone, Copy)]
enum Then {
    Serve,
    Close,
    Flood,
}

/// The number of the connection and the head of each request.
type Received = Arc<Mutex<Vec<(usize, String)>>>;

/// Answers every request with the same bytes.
async fn server(answer: &[u8], then: Then) -> (Url, Received) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/api/", listener.local_addr().unwrap()).parse().unwrap();
    let received = Received::default();
    let (answer, record) = (answer.to_vec(), received.clone());
    tokio::spawn(async move {
        for number in 0.. {
            let (stream, _) = listener.accept().await.unwrap();
            tokio::spawn(serve(stream, number, answer.clone(), then, record.clone()));
        }
    });
    (url, received)
}

async fn serve(stream: TcpStream, number: usize, answer: Vec<u8>, then: Then, record: Received) {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while stream.read_line(&mut head).await.is_ok_and(|bytes| bytes > 0) {
        if head.ends_with("\r\n\r\n") {
            record.lock().push((number, std::mem::take(&mut head)));
            stream.write_all(&answer).await.unwrap();
            match then {
                Then::Serve => {}
                Then::Close => return,
                Then::Flood => while stream.write_all(&[b'x'; 1 << 16]).await.is_ok() {},
            }
        }
    }
}

fn settings(base_url: Url) -> HttpSettings {
    let secrets = Secrets::default();
    HttpSettings { base_url, headers: bearer(), timeout: PATIENCE, ca_file: None, secrets }
}

fn upstream(base_url: Url) -> HttpUpstream {
    HttpUpstream::new(settings(base_url)).unwrap()
}

fn request(method: &str, target: &str) -> HttpRequest {
    HttpRequest { method: method.into(), target: target.into(), headers: vec![], body: None }
}

#[tokio::test]
async fn a_write_has_its_own_connection_and_names_who_asked() {
    let (url, received) = server(OK, Then::Serve).await;
    let upstream = upstream(url);
    let mut delete = request("DELETE", "/feeds/a%2Fb?draft=1");
    delete.headers.push(("authorization".into(), "forged".into()));
    delete.headers.push(("x-countersign-client".into(), "forged".into()));
    assert_eq!(upstream.read(&request("GET", "/feeds")).await.unwrap().body, "ok");
    upstream.write(&delete, &ada()).await.unwrap();
    upstream.write(&delete, &ada()).await.unwrap();

    let received = received.lock();
    assert_eq!(received.iter().map(|(number, _)| *number).collect::<Vec<_>>(), [0, 1, 2]);
    let head = &received[1].1;
    for line in [
        "DELETE /api/feeds/a%2Fb?draft=1 HTTP/1.1",
        "connection: close",
        "x-countersign-proposal: p-1",
        "x-countersign-requester: Ada%20%C3%98%0D%0AX:%201",
        &format!("authorization: Bearer {TOKEN}"),
    ] {
        assert!(head.lines().any(|sent| sent == line), "{line} is not in {head}");
    }
    assert!(!head.contains("forged"), "{head}");
}

#[tokio::test]
async fn a_request_that_would_be_altered_is_not_sent() {
    let (url, received) = server(OK, Then::Serve).await;
    let upstream = upstream(url);
    let targets = ["/a/../b", "/a/%2e%2E/b", "/29#?draft=1", "/a\tb", "/a\\b", "/a ", "a", ""];
    let mut reframed = request("GET", "/");
    reframed.headers.push(("content-length".into(), "9".into()));
    for request in targets.map(|target| request("GET", target)).into_iter().chain([reframed]) {
        let answer = upstream.read(&request).await;
        assert!(matches!(answer, Err(Unanswered::NotSent(_))), "{request:?}: {answer:?}");
    }
    assert!(received.lock().is_empty());
}

#[tokio::test]
async fn a_redirect_is_an_answer() {
    let redirect = b"HTTP/1.1 307 Moved\r\nlocation: /b\r\ncontent-length: 0\r\n\r\n";
    let (url, received) = server(redirect, Then::Serve).await;
    let upstream = upstream(url);
    assert_eq!(upstream.read(&request("POST", "/a")).await.unwrap().status, 307);
    assert_eq!(upstream.write(&request("POST", "/a"), &ada()).await.unwrap().status, 307);
    assert_eq!(received.lock().len(), 2);
}

#[tokio::test]
async fn only_a_failure_to_connect_proves_that_nothing_was_sent() {
    let post = request("POST", "/a");
    let (url, _socket) = closed_port();
    assert!(matches!(upstream(url).write(&post, &ada()).await, Err(Unanswered::NotSent(_))));

    let (url, received) = server(b"", Then::Close).await;
    assert!(matches!(upstream(url).write(&post, &ada()).await, Err(Unanswered::MaybeSent(_))));
    assert_eq!(received.lock().len(), 1);

    let (url, _) = server(b"", Then::Serve).await;
    let hanging = HttpSettings { timeout: Duration::from_secs(2), ..settings(url) };
    let answer = HttpUpstream::new(hanging).unwrap().write(&post, &ada()).await;
    assert_eq!(answer, Err(Unanswered::MaybeSent("no answer within 2s".into())));
}

#[tokio::test]
async fn a_damaged_body_keeps_its_status() {
    for (answer, then, problem, bytes) in [
        (&b"HTTP/1.1 201 OK\r\ncontent-length: 9\r\n\r\nab"[..], Then::Close, "cut short", 2),
        (b"HTTP/1.1 201 OK\r\ncontent-length: 1\r\n\r\n\xff", Then::Serve, "not UTF-8", 3),
        (b"HTTP/1.1 201 OK\r\n\r\n", Then::Flood, "longer than 16 MiB", ANSWER_BYTES_MAX),
    ] {
        let (url, _) = server(answer, then).await;
        let answer = upstream(url).write(&request("POST", "/a"), &ada()).await.unwrap();
        assert_eq!((answer.status, answer.body.len()), (201, bytes));
        assert!(answer.body_problem.unwrap().contains(problem), "{problem}");
    }
}

#[tokio::test]
async fn echoed_credentials_and_cookies_are_left_out() {
    let echo = format!("HTTP/1.1 200 OK\r\nset-cookie: a=b\r\nx-echo: {TOKEN}\r\n\r\nsaw {TOKEN}");
    let (url, _) = server(echo.as_bytes(), Then::Close).await;
    let answer = upstream(url).read(&request("GET", "/a")).await.unwrap();
    assert_eq!(answer.headers, [("x-echo".to_owned(), "[redacted]".to_owned())]);
    assert_eq!(answer.body, "saw [redacted]");
}

fn openssl(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new("openssl");
    command.args(arguments.split(' ')).current_dir(folder).kill_on_drop(true);
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

#[tokio::test]
async fn a_private_ca_is_trusted_only_when_named() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let new = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    for arguments in [
        format!("{new} -subj /CN=ca -keyout ca.key -out ca.pem"),
        format!("{new} -subj /CN=other -keyout other.key -out other.pem"),
        format!(
            "{new} -subj /CN=news -keyout news.key -out news.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        ),
    ] {
        assert!(openssl(folder, &arguments).status().await.unwrap().success(), "{arguments}");
    }
    let arguments = "s_server -www -accept 127.0.0.1:0 -cert news.pem -key news.key";
    let mut server = openssl(folder, arguments).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let url: Url = loop {
        if let Some(address) = lines.next_line().await.unwrap().unwrap().strip_prefix("ACCEPT ") {
            break format!("https://{address}").parse().unwrap();
        }
    };
    let trusting = |file: Option<&str>| {
        let ca_file = file.map(|file| folder.join(file));
        HttpUpstream::new(HttpSettings { ca_file, ..settings(url.clone()) })
    };

    let get = request("GET", "/");
    assert_eq!(trusting(Some("ca.pem")).unwrap().write(&get, &ada()).await.unwrap().status, 200);
    for file in [None, Some("other.pem")] {
        let answer = trusting(file).unwrap().write(&get, &ada()).await;
        assert!(matches!(&answer, Err(Unanswered::NotSent(why)) if why.contains("certificate")));
    }
    let error = trusting(Some("ca.key")).err().unwrap().to_string();
    assert!(error.ends_with("ca.key holds no PEM certificate"), "{error}");
}
