# The `restricted` level of the Pod Security Standards, for Linux pods. It includes `baseline`.
package main

deny contains sprintf("restricted: %s: %s", [found.where, fault]) if {
	some found in pods
	some fault in (pod_faults(found.pod) | context_faults(security_context(found.pod.spec)))
}

deny contains sprintf("restricted: %s: %s", [found.where, fault]) if {
	some found in containers
	context := security_context(found.container)
	inherited := object.union(security_context(found.pod.spec), context)
	some faults in [container_faults(found.container), context_faults(context), omissions(context, inherited)]
	some fault in faults
}

security_context(holder) := holder.securityContext if {
	is_object(holder.securityContext)
} else := {}

volume_types := {
	"configMap", "csi", "downwardAPI", "emptyDir",
	"ephemeral", "persistentVolumeClaim", "projected", "secret",
}

safe_sysctls := {
	"kernel.shm_rmid_forced",
	"net.ipv4.ip_local_port_range",
	"net.ipv4.ip_local_reserved_ports",
	"net.ipv4.ip_unprivileged_port_start",
	"net.ipv4.ping_group_range",
	"net.ipv4.tcp_fin_timeout",
	"net.ipv4.tcp_keepalive_intvl",
	"net.ipv4.tcp_keepalive_probes",
	"net.ipv4.tcp_keepalive_time",
	"net.ipv4.tcp_syncookies",
}

# What a field of a security context may be, if it is set.
allowed_values := {
	"appArmorProfile.type": {"RuntimeDefault", "Localhost"},
	"privileged": {false},
	"procMount": {"Default"},
	"runAsNonRoot": {true},
	"seLinuxOptions.role": {""},
	"seLinuxOptions.type": {"", "container_t", "container_init_t", "container_kvm_t", "container_engine_t"},
	"seLinuxOptions.user": {""},
	"seccompProfile.type": {"RuntimeDefault", "Localhost"},
	"windowsOptions.hostProcess": {false},
}

pod_faults(pod) := union({
	{sprintf("%s must not be true", [field]) |
		some field in ["hostNetwork", "hostPID", "hostIPC"]
		not object.get(pod.spec, field, null) in {false, null}
	},
	{sprintf("the volume %s must not be of type %s", [volume.name, type]) |
		some volume in pod.spec.volumes
		some type in (object.keys(volume) - (volume_types | {"name"}))
	},
	{sprintf("the annotation %s must not be %s", [key, profile]) |
		some key, profile in pod.metadata.annotations
		startswith(key, "container.apparmor.security.beta.kubernetes.io/")
		not regex.match(`^(runtime/default|localhost/.*|)$`, profile)
	},
})

container_faults(container) := union({
	{"hostPort must not be set" |
		some port in container.ports
		port.hostPort > 0
	},
	{"a probe or a hook must not name a host" |
		some path in ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"]
		some action in object.get(container, split(path, "."), {})
		action.host != ""
	},
})

context_faults(context) := union({
	{sprintf("%s must not be %v", [path, value]) |
		some path, allowed in allowed_values
		value := object.get(context, split(path, "."), null)
		not value in (allowed | {null})
	},
	{"runAsUser must not be 0" | context.runAsUser == 0},
	{sprintf("the capability %s must not be added", [capability]) |
		some capability in context.capabilities.add
		capability != "NET_BIND_SERVICE"
	},
	{sprintf("the sysctl %s must not be set", [sysctl.name]) |
		some sysctl in context.sysctls
		not sysctl.name in safe_sysctls
	},
})

# What each container must say, itself or, where it can inherit, through its pod.
omissions(context, inherited) := union({
	{"allowPrivilegeEscalation must be false" | object.get(context, "allowPrivilegeEscalation", null) != false},
	{"capabilities must drop ALL" | not "ALL" in object.get(context, ["capabilities", "drop"], [])},
	{"runAsNonRoot must be set" | object.get(inherited, "runAsNonRoot", null) == null},
	{"seccompProfile.type must be set" | object.get(inherited, ["seccompProfile", "type"], null) == null},
})
