use larder_link::{Link, LinkCredentials, LinkError, SERVER_NAME};
use larder_protocol::wire::{AgentCommand, Frame, Hello, MAX_FRAME, VERSION};
use tokio::net::TcpListener;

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
