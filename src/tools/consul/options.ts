/** A token that the job does not own. */
export type TokenSource = { flag: string; file: string } | { flag: string; reference: string };

export const COMPONENTS = [
  'client',
  'catalog-sync',
  'connect-inject',
  'enterprise-license',
  'client-snapshot-agent',
  'mesh-gateway',
  'acl-replication',
] as const;
export type Component = (typeof COMPONENTS)[number];

/** What the job is to bring about. */
export interface Goal {
  prefix: string;
  namespace: string;
  components: readonly Component[];
  allowDns: boolean;
  /** A secondary datacenter shares policy names and the anonymous token with the primary. */
  isSecondary: boolean;
  authMethod?: { host: string; selector: string; caCert?: string };
}

export interface Access {
  isHttps: boolean;
  ca?: string;
  serverName?: string;
}

export interface Log {
  info(message: string): void;
  waiting(obstacle: string, advice: string): void;
  warn(message: string): void;
}
