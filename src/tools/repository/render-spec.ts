import type { Environment } from '../../lib/process/run.ts';
import { isMap, listAt, type Path, textAt, type Value, type ValueMap, valueAt } from '../../lib/yaml/value.ts';

/** The sources that Argo CD renders, with their paths in `spec`. It ignores `source` beside `sources`. */
export function renderedSources(spec: Value | undefined): { path: Path; source: ValueMap }[] {
  const paths = listAt(spec, 'sources').map((_source, index): Path => ['sources', index]);
  return (paths.length > 0 ? paths : [['source']]).flatMap((path) => {
    const source = valueAt(spec, ...path);
    const isOnlyRef = paths.length > 0 && !textAt(source, 'path') && !textAt(source, 'chart');
    return isMap(source) && !isOnlyRef ? [{ path, source }] : [];
  });
}

/** Argo CD's build variables, without the revision, which the Application does not fix. */
export function buildVariablesOf(application: ValueMap, source: ValueMap, home = 'argocd'): Environment {
  const [name, namespace] = ['name', 'namespace'].map((key) => textAt(application, 'metadata', key));
  return {
    ARGOCD_APP_NAME: !namespace || namespace === home ? name : `${namespace}_${name}`,
    ARGOCD_APP_NAMESPACE: textAt(application, 'spec', 'destination', 'namespace') ?? '',
    ARGOCD_APP_PROJECT_NAME: textAt(application, 'spec', 'project') || 'default',
    ARGOCD_APP_SOURCE_REPO_URL: textAt(source, 'repoURL') ?? '',
    ARGOCD_APP_SOURCE_PATH: textAt(source, 'path') ?? '',
    ARGOCD_APP_SOURCE_TARGET_REVISION: textAt(source, 'targetRevision') ?? '',
  };
}
