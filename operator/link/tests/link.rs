use std::io::ErrorKind;

use larder_link::{Link, LinkCredentials, LinkError, SERVER_NAME, connect_tls};
use larder_protocol::wire::{AgentCommand, Frame, Hello, MAX_FRAME, VERSION};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

fn cluster() -> LinkCredentials {
    let made = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()]).unwrap();
    LinkCredentials::from_pem(made.cert.pem().as_bytes(), made.signing_key.serialize_pem().as_bytes()).unwrap()
}

async fn connect_pair(
    client: &LinkCredentials,
    agent: &LinkCredentials,
) -> (Result<Link, LinkError>, Result<Link, LinkError>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hello = Hello { version: VERSION, pod: None };
    let accept = async { Link::accept(listener.accept().await.unwrap().0, agent, &hello).await };
    let (connected, accepted) = tokio::join!(Link::connect(listener.local_addr().unwrap(), client, &hello), accept);
    (connected.map(|(link, _)| link), accepted.map(|(link, _)| link))
}

#[tokio::test]
async fn frames_pass_between_members_of_one_cluster() {
    let credentials = cluster();
    let (client, agent) = connect_pair(&credentials, &credentials).await;
    let frame = Frame::Command(AgentCommand::Handover { epoch: 3, to: "shop\nredis".into() });
    let mut client = client.unwrap();
    client.send(&frame).await.unwrap();
    assert_eq!(agent.unwrap().receive().await.unwrap(), frame);
}

#[tokio::test]
async fn another_clusters_certificate_opens_nothing() {
    let (client, agent) = connect_pair(&cluster(), &cluster()).await;
    assert!(client.is_err() && agent.is_err());
}

#[tokio::test]
async fn an_endless_frame_ends_the_link() {
    let credentials = cluster();
    let (client, agent) = connect_pair(&credentials, &credentials).await;
    let (mut client, mut agent) = (client.unwrap(), agent.unwrap());
    let frame = Frame::Command(AgentCommand::Handover { epoch: 3, to: "x".repeat(2 * MAX_FRAME) });
    tokio::spawn(async move {
        let _ = client.send(&frame).await;
        std::future::pending::<()>().await;
    });
    assert!(matches!(agent.receive().await, Err(LinkError::TooLong)));
}

/// The agents of 0.1.0 use tokio-rustls, as `connect_tls` does.
#[tokio::test]
async fn frames_of_any_length_arrive_whole_from_a_buffered_client_and_before_its_goodbye() {
    let (credentials, listener) = (cluster(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (hello, address) = (Hello { version: VERSION, pod: None }, listener.local_addr().unwrap());
    let frames = [0, 1, 4096, 16_384, 200_000, 2].map(|length| Frame::Log("x".repeat(length)));
    let client = async {
        let mut stream = connect_tls(address, &credentials).await.unwrap();
        let lines = [Frame::Hello(hello.clone())].into_iter().chain(frames.clone());
        let sent = String::from_iter(lines.map(|frame| serde_json::to_string(&frame).unwrap() + "\n"));
        stream.write_all(sent.as_bytes()).await.unwrap();
        stream.flush().await.unwrap();
        let mut echo = vec![0; sent.len()];
        stream.read_exact(&mut echo).await.unwrap();
        stream.write_all(b"{\"log\": \"last\"}\n").await.unwrap();
        stream.shutdown().await.unwrap();
        assert!(echo == sent.as_bytes());
    };
    let agent = async {
        let (mut link, _) = Link::accept(listener.accept().await.unwrap().0, &credentials, &hello).await.unwrap();
        for frame in &frames {
            assert!(link.receive().await.unwrap() == *frame);
        }
        for frame in &frames {
            link.send(frame).await.unwrap();
        }
        assert_eq!(link.receive().await.unwrap(), Frame::Log("last".into()));
        assert!(matches!(link.receive().await, Err(LinkError::Closed)));
    };
    tokio::join!(client, agent);
}

#[tokio::test]
async fn a_client_without_tls_is_refused() {
    let (credentials, listener) = (cluster(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    client.write_all(b"{\"hello\": {\"version\": 2}}\n").await.unwrap();
    let hello = Hello { version: VERSION, pod: None };
    let accepted = Link::accept(listener.accept().await.unwrap().0, &credentials, &hello).await;
    assert!(matches!(accepted, Err(LinkError::Io(error)) if error.kind() == ErrorKind::InvalidData));
}
