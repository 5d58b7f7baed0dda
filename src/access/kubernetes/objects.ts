// The Kubernetes objects that Purser reads, with the fields that it uses. The API server has checked their shape, so
// these types hold for its answers. They do not hold for manifests that people write, which stay plain `Value`s.

type TextMap = Record<string, string>;

export type ObjectMeta = {
  name?: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: TextMap;
  annotations?: TextMap;
  ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string }[];
};

export type KubernetesObject = { apiVersion?: string; kind?: string; metadata?: ObjectMeta };

export type List<Item> = { metadata?: { resourceVersion?: string; continue?: string }; items?: Item[] };

/** The answer to a request that failed. */
export type Status = { kind?: string; code?: number; reason?: string; message?: string };

export type Secret = KubernetesObject & { type?: string; immutable?: boolean; data?: TextMap };

export type ConfigMap = KubernetesObject & { data?: TextMap; binaryData?: TextMap };

export type Lease = KubernetesObject & {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    leaseTransitions?: number;
    acquireTime?: string;
    renewTime?: string;
  };
};

export type Pod = KubernetesObject & {
  spec?: { containers?: { ports?: { name?: string; containerPort?: number; hostPort?: number }[] }[] };
  status?: { phase?: string; podIP?: string; hostIP?: string; conditions?: { type: string; status: string }[] };
};
