//! Does what a cloud's load balancer controller and external-dns would do, when a test asks for it.

use larder_lab::Outside;
use serde_json::json;

use crate::{TestEnv, text};

const EXTERNAL_DNS: &str = "external-dns.alpha.kubernetes.io/hostname";

impl TestEnv {
    /// Gives an address to each Service that waits for one. `outside` reaches it through this node, and by its name.
    pub fn provide_load_balancers(&self, outside: &Outside, node: u8) {
        let services = self.list("service", "").into_iter().filter(|it| it["spec"]["type"] == "LoadBalancer");
        for service in services.filter(|service| !service["status"]["loadBalancer"]["ingress"].is_array()) {
            let address = outside.add_load_balancer(node).unwrap();
            if let Some(name) = service["metadata"]["annotations"][EXTERNAL_DNS].as_str() {
                outside.add_name(name, address).unwrap();
            }
            let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}}).to_string();
            let name = text(&service["metadata"]["name"]);
            self.kubectl(&["patch", "service", &name, "--subresource=status", "--type=merge", "--patch", &status]);
        }
    }
}
