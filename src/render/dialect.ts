/** Where `purser generate` must behave as argocd-vault-plugin does, and `purser render` does better. */
export interface Dialect {
  /** Resolve inside the sources of a child Application, put values into JSON unescaped, and leave Secrets as they are. */
  isAvp: boolean;
  /** AVP_KV_VERSION. Without it, and without the annotation, the version is told from Vault's answer. */
  kvVersion?: string;
  /** AVP_PATH_VALIDATION. Throws to refuse a path. */
  checkPath?: (path: string) => void;
}
