# Merge this into Argo CD's own ConfigMap.
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd}
data:
  resource.customizations.ignoreDifferences.admissionregistration.k8s.io_ValidatingWebhookConfiguration: |
    jqPathExpressions:
      - .webhooks[]? | select(.name == "validate.cache.larder.dev") | .clientConfig.caBundle
  resource.customizations.ignoreDifferences.apiextensions.k8s.io_CustomResourceDefinition: |
    jqPathExpressions:
      - select(.spec.group == "cache.larder.dev") | .spec.conversion.webhook.clientConfig.caBundle
  resource.customizations.health.cache.larder.dev_RedisCluster: &health |
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "waiting for the operator"}
    end
    local conditions = {}
    for _, condition in ipairs(obj.status.conditions) do
      conditions[condition.type] = condition
    end
    if conditions.Progressing.reason == "Paused" then
      return {status = "Suspended", message = conditions.Progressing.message}
    elseif conditions.Degraded.status == "True" and conditions.Degraded.reason ~= "Unschedulable" then
      return {status = "Degraded", message = conditions.Degraded.message}
    end
    return {status = conditions.Ready.status == "True" and "Healthy" or "Progressing", message = conditions.Ready.message}
  resource.customizations.health.cache.larder.dev_Memcached: *health
  resource.customizations.health.cache.larder.dev_RedisBackup: |
    if obj.status == nil or obj.status.conditions == nil then
      return {status = "Progressing", message = "waiting for the operator"}
    end
    local ended = {Ready = "Healthy", Failed = "Degraded"}
    return {status = ended[obj.status.phase] or "Progressing", message = obj.status.conditions[1].message}
