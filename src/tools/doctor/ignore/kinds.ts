// The API groups of Kubernetes' own kinds.

const KINDS_BY_GROUP = {
  '': 'ConfigMap Endpoints LimitRange Namespace PersistentVolume PersistentVolumeClaim Pod ReplicationController ResourceQuota Secret Service ServiceAccount',
  apps: 'DaemonSet Deployment ReplicaSet StatefulSet',
  batch: 'CronJob Job',
  autoscaling: 'HorizontalPodAutoscaler',
  policy: 'PodDisruptionBudget',
  'admissionregistration.k8s.io': 'MutatingWebhookConfiguration ValidatingWebhookConfiguration',
  'apiextensions.k8s.io': 'CustomResourceDefinition',
  'apiregistration.k8s.io': 'APIService',
  'networking.k8s.io': 'Ingress IngressClass NetworkPolicy',
  'rbac.authorization.k8s.io': 'ClusterRole ClusterRoleBinding Role RoleBinding',
  'scheduling.k8s.io': 'PriorityClass',
  'storage.k8s.io': 'CSIDriver StorageClass',
};

const GROUP_OF = new Map(
  Object.entries(KINDS_BY_GROUP).flatMap(([group, kinds]) => kinds.split(' ').map((kind) => [kind, group] as const)),
);
const SPELLINGS = new Map(
  [...GROUP_OF.keys()].flatMap((kind) => ['', 's', 'es'].map((ending) => [kind.toLowerCase() + ending, kind] as const)),
);

/**
 * The group and kind that were meant. A custom resource may share a built-in kind's name, as Knative's Service does,
 * but its group has a dot in it.
 */
export function correctKind(group: string, kind: string): { group: string; kind: string } {
  const bare = group.replace(/(^|\/)v\d+((alpha|beta)\d+)?$/, '').replace(/^core$/, '');
  const builtIn = SPELLINGS.get(kind.toLowerCase());
  if (/[*?[{]/.test(bare)) return { group: bare, kind: builtIn ?? kind };
  if (!builtIn || (bare.includes('.') && !Object.hasOwn(KINDS_BY_GROUP, bare))) return { group: bare, kind };
  return { group: GROUP_OF.get(builtIn) as string, kind: builtIn };
}
