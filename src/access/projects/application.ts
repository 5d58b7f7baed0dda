import type { Options } from '../settings/schema.ts';

/** What is known about the application being rendered. Only `project` is trusted to choose an identity. */
export interface Application {
  project?: string;
  /** Argo CD writes `NAMESPACE_NAME` for an Application outside its own namespace. */
  name?: string;
  /** The destination namespace. */
  namespace?: string;
  revision?: string;
  /**
   * Who asks. Anyone who may view an application can have `upload`ed files rendered, and the `hydrator` commits
   * the result to Git, so neither gets a secret.
   */
  caller: 'person' | 'argocd' | 'upload' | 'hydrator';
  /** For a person: whether the current cluster may stand for the destination. */
  isLive?: boolean;
  options: Options;
}

/** The application that Argo CD describes to a plugin. An Application's own variables cannot have these names. */
export function applicationFromArgoCd(env: Readonly<Record<string, string | undefined>>): Application {
  const isUpload = env.ARGOCD_APP_REVISION === 'streamed';
  return {
    project: env.ARGOCD_APP_PROJECT_NAME || undefined,
    name: env.ARGOCD_APP_NAME || undefined,
    namespace: env.ARGOCD_APP_NAMESPACE || undefined,
    revision: env.ARGOCD_APP_REVISION || undefined,
    caller: isUpload ? 'upload' : env.KUBE_VERSION === '' ? 'hydrator' : 'argocd',
    options: {},
  };
}

export function mayHaveSecrets({ caller }: Application): boolean {
  return caller === 'person' || caller === 'argocd';
}

/** The two halves of Argo CD's `NAMESPACE_NAME`. */
export function splitName(name: string): { namespace?: string; name: string } {
  const at = name.indexOf('_');
  return at < 0 ? { name } : { namespace: name.slice(0, at), name: name.slice(at + 1) };
}
