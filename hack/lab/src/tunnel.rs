//! A TCP tunnel from one lab's network to another lab's API server or registry.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;

use anyhow::Result;
use serde_json::Value;

use crate::host::Host;
use crate::lab::Lab;

impl Lab {
    /// A loopback address on the caller's network that leads to this port of the lab's control plane, for as long as
    /// the process lives.
    pub fn tunnel(&self, port: u16) -> Result<SocketAddr> {
        let (listener, lab) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, self.clone());
        let address = listener.local_addr()?;
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                if let Ok(Ok(far)) = lab.on_host(Host::ControlPlane, || TcpStream::connect((Ipv4Addr::LOCALHOST, port)))
                {
                    let _ = copy_in_background(&near, &far).and(copy_in_background(&far, &near));
                }
            }
        });
        Ok(address)
    }

    /// The lab's kubeconfig, for use on the caller's network.
    pub fn tunnelled_kubeconfig(&self) -> Result<Value> {
        let mut kubeconfig: Value = serde_yaml::from_str(&std::fs::read_to_string(self.kubeconfig())?)?;
        let cluster = &mut kubeconfig["clusters"][0]["cluster"];
        cluster["server"] = format!("https://{}", self.tunnel(6443)?).into();
        cluster["tls-server-name"] = "kubernetes".into();
        Ok(kubeconfig)
    }
}

fn copy_in_background(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let (mut from, mut to) = (from.try_clone()?, to.try_clone()?);
    to.set_nodelay(true)?;
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
