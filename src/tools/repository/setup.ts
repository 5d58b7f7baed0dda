// What a set of files says about an Argo CD.
import { memo } from '../../lib/memo.ts';
import type { YamlNode, YamlText } from './yaml-node.ts';

export interface DeclaredApplication {
  name: string;
  /** `ApplicationSet` for a template, whose strings may hold `{{...}}`. */
  kind: 'Application' | 'ApplicationSet';
  /** Where the Application itself lives, if that is written down. */
  namespace: string | undefined;
  /** The object, or the entry in a chart's values. */
  holder: YamlNode;
  /** What holds `project`, `source`, `destination` and the rest. In a chart's values, this may be `holder`. */
  spec: YamlNode;
  /** `spec.sources`, or else `spec.source`, as Argo CD chooses. */
  sources: YamlNode[];
  /** Its maps of annotations. An ApplicationSet has its own and its template's. */
  annotations: YamlNode[];
  /** The Application whose inline Helm values hold this one. */
  parent?: DeclaredApplication;
}

export interface Plugin {
  /** The name that an Application must give: with the version, if the plugin has one. */
  name: string;
  /** What holds `init`, `generate` and `discover`. */
  spec: YamlNode;
  /** Defined in argocd-cm, and so run in the repo-server's own container. Argo CD dropped this in 2.8. */
  isLegacy: boolean;
}

/** A repo-server's pod: a Deployment, a patch for one, a chart's values or the operator's ArgoCD. */
export interface RepoServer {
  /** What holds `env` and `envFrom` of the repo-server's own container. A patch may lack it. */
  main: YamlNode | undefined;
  /** The other containers. */
  sidecars: YamlNode[];
}

export interface PassedOver {
  file: string;
  reason: 'not-yaml' | 'helm-template' | 'unreadable';
  /** What is wrong with a file that was meant to be YAML. It never quotes the file. */
  detail?: string;
  /** It is evidently meant to hold an Application as it stands, and does not parse. */
  isBrokenApplication?: boolean;
}

export interface DeclarativeSetup {
  /** The files that were read. Their text has no byte order mark, and its lines end in `\n`. */
  files: YamlText[];
  applications: DeclaredApplication[];
  plugins: Plugin[];
  repoServers: RepoServer[];
  /** The `configs` of the argo-cd chart's values, unless those are in an Application. */
  chartConfigs: YamlNode[];
  /** Every other Kubernetes object. */
  objects: YamlNode[];
  passedOver: PassedOver[];
}

export function emptySetup(): DeclarativeSetup {
  return { files: [], applications: [], plugins: [], repoServers: [], chartConfigs: [], objects: [], passedOver: [] };
}

/** Whether an ApplicationSet or a chart fills in part of `text`, so that its final form is not known. */
export function isTemplated(text: string | undefined): boolean {
  return text?.includes('{{') ?? false;
}

/** Without those that only lend their files to the others. */
export function sourcesToRender({ sources }: DeclaredApplication): YamlNode[] {
  return sources.filter((source) => source.text('path') || source.text('chart') || !source.text('ref'));
}

/** For each Application whose inline values hold others, the places of those. */
export function childrenByParent({ applications }: DeclarativeSetup): Map<DeclaredApplication, YamlNode[]> {
  const children = new Map<DeclaredApplication, YamlNode[]>();
  for (const { parent, holder } of applications) if (parent) memo(children, parent, () => []).push(holder);
  return children;
}

/** What holds an ApplicationSet's `generators` and `templatePatch`. A chart's values have no `spec` around them. */
export function applicationSetSpec({ holder }: DeclaredApplication): YamlNode {
  return holder.at('spec').exists ? holder.at('spec') : holder;
}
