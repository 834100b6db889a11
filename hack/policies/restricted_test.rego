package main

test_what_the_level_allows_passes if {
	pod := pod_with({
		"hostNetwork": false,
		"volumes": [{"name": "data", "persistentVolumeClaim": {}}, {"name": "run", "emptyDir": {}}],
		"securityContext": {"runAsUser": 999, "sysctls": [{"name": "net.ipv4.tcp_keepalive_time"}]},
	})
	container := container_with({
		"ports": [{"containerPort": 6379}],
		"readinessProbe": {"tcpSocket": {"port": 6379}, "periodSeconds": 3},
		"securityContext": {"privileged": false, "capabilities": {"add": ["NET_BIND_SERVICE"]}},
	})
	denials([pod, container]) == set()
}

test_a_container_may_say_what_its_pod_does_not if {
	pod := container_with({"securityContext": good_spec.securityContext})
	denials([json.remove(pod, ["spec/securityContext"])]) == set()
}

test_a_pod_is_denied[fault] if {
	some fault, spec in {
		"hostNetwork": {"hostNetwork": true},
		"hostPID": {"hostPID": true},
		"hostIPC": {"hostIPC": "yes"},
		"hostPath": {"volumes": [{"name": "v", "hostPath": {"path": "/data"}}]},
		"somaxconn": {"securityContext": {"sysctls": [{"name": "net.core.somaxconn"}]}},
	}
	denied([pod_with(spec)], fault)
}

test_a_container_is_denied[fault] if {
	some fault, fields in {
		"hostPort": {"ports": [{"hostPort": 6379}]},
		"a probe": {"livenessProbe": {"httpGet": {"host": "other"}}},
		"a hook": {"lifecycle": {"preStop": {"httpGet": {"host": "other"}}}},
		"privileged": {"securityContext": {"privileged": true}},
		"procMount": {"securityContext": {"procMount": "Unmasked"}},
		"allowPrivilegeEscalation": {"securityContext": {"allowPrivilegeEscalation": true}},
		"drop ALL": {"securityContext": {"capabilities": {"drop": ["NET_RAW"]}}},
		"SYS_ADMIN": {"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}},
	}
	denied([container_with(fields)], fault)
}

test_a_security_context_is_denied_on_both_levels[fault] if {
	some fault, context in {
		"runAsUser": {"runAsUser": 0},
		"runAsNonRoot": {"runAsNonRoot": false},
		"seccompProfile": {"seccompProfile": {"type": "Unconfined"}},
		"appArmorProfile": {"appArmorProfile": {"type": "Unconfined"}},
		"seLinuxOptions.type": {"seLinuxOptions": {"type": "spc_t"}},
		"seLinuxOptions.user": {"seLinuxOptions": {"user": "root"}},
		"seLinuxOptions.role": {"seLinuxOptions": {"role": "sysadm_r"}},
		"hostProcess": {"windowsOptions": {"hostProcess": true}},
	}
	denied([pod_with({"securityContext": context})], fault)
	denied([container_with({"securityContext": context})], fault)
}

test_the_older_app_armor_annotation_is_checked if {
	key := "container.apparmor.security.beta.kubernetes.io/cache"
	denials([object.union(pod_with({}), {"metadata": {"annotations": {key: "runtime/default"}}})]) == set()
	denied([object.union(pod_with({}), {"metadata": {"annotations": {key: "unconfined"}}})], "unconfined")
}

test_silence_is_denied if {
	found := denials([named("Pod", "p", {"spec": {"containers": [{"name": "c", "image": "valkey:9.1"}]}})])
	{split(message, ": ")[2] | some message in found} == {
		"allowPrivilegeEscalation must be false",
		"capabilities must drop ALL",
		"runAsNonRoot must be set",
		"seccompProfile.type must be set",
	}
}
