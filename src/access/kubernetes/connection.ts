export const SERVICE_ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount';

export interface Credentials {
  authorization?: string;
  cert?: string | Buffer;
  key?: string | Buffer;
  impersonate?: Record<string, string | string[] | undefined>;
}

/** Where an API server is, and apart from that, who is calling. */
export interface Connection {
  server: string;
  proxy?: string;
  /** The namespace of the kubeconfig's context. */
  namespace?: string;
  tls: { ca?: Buffer; servername?: string; rejectUnauthorized?: boolean };
  credentials: (signal: AbortSignal) => Promise<Credentials>;
}
