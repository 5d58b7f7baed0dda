// What a set of files declares about an Argo CD: its Applications, plugins and repo-servers, each with where it is written.
import { type Application, applicationWithSpec, hasObjects, readApplicationSource } from '../../argocd/application.ts';
import { isMap, valueAt } from '../../lib/yaml/value.ts';
import type { YamlNode, YamlText } from './yaml-node.ts';

/** A string is parsed only if it may hold something to find. */
const PROMISING =
  /kind"?: *["']?(Application|ConfigManagementPlugin)|repo-?server|cmp-server|\bcmp:|configManagementPlugins|application(s|sets):/i;
const REPO_SERVER = /repo-server$/;

/** Where an Application is written, for the findings and edits that name a line. `applicationOf` gives what it means. */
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
  /** The `holder` of each Application that this one is the parent of. */
  children: YamlNode[];
}

export interface Plugin {
  /** The name that an Application must give: with the version, if the plugin has one. */
  name: string;
  /** What holds `init`, `generate` and `discover`. */
  spec: YamlNode;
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
  line?: number;
  /** It is evidently meant to hold an Application as it stands, and does not parse. */
  isBrokenApplication?: boolean;
}

export interface DeclarativeSetup {
  /** The files that were read. Their text has no byte order mark, and its lines end in `\n`. */
  files: YamlText[];
  applications: DeclaredApplication[];
  plugins: Plugin[];
  /** The plugins that argocd-cm defines. No supported Argo CD runs them, so they only explain a missing sidecar. */
  unsupportedPlugins: YamlNode[];
  repoServers: RepoServer[];
  /** The `configs` of the argo-cd chart's values, unless those are in an Application. */
  chartConfigs: YamlNode[];
  /** Every other Kubernetes object. */
  objects: YamlNode[];
  passedOver: PassedOver[];
}

export function emptySetup(): DeclarativeSetup {
  return {
    files: [],
    applications: [],
    plugins: [],
    unsupportedPlugins: [],
    repoServers: [],
    chartConfigs: [],
    objects: [],
    passedOver: [],
  };
}

/** Whether an ApplicationSet or a chart fills in part of `text`, so that its final form is not known. */
export function isTemplated(text: string | undefined): boolean {
  return text?.includes('{{') ?? false;
}

/** Without those that only lend their files to the others. */
export function sourcesToRender({ spec, sources }: DeclaredApplication): YamlNode[] {
  const hasSeveral = spec.items('sources').length > 0;
  return sources.filter(({ value }) => !hasSeveral || hasObjects(readApplicationSource(value)));
}

/** For an ApplicationSet, the Application that its template describes. `spec` replaces the one that is written. */
export function applicationOf(declared: DeclaredApplication, spec = declared.spec.value): Application {
  const name = declared.kind === 'Application' ? declared.name : declared.spec.parent.text('metadata', 'name');
  return applicationWithSpec({ name: name ?? '', namespace: declared.namespace }, spec);
}

/** What holds an ApplicationSet's `generators` and `templatePatch`. A chart's values have no `spec` around them. */
export function applicationSetSpec({ holder }: DeclaredApplication): YamlNode {
  return holder.at('spec').exists ? holder.at('spec') : holder;
}

/** Adds the Applications, plugins and repo-servers at `node` to `setup`, whatever they are wrapped in. */
export function recognize(node: YamlNode, setup: DeclarativeSetup, parent?: DeclaredApplication): void {
  new Recognizer(setup, parent).visit(node);
}

type Identity = Pick<DeclaredApplication, 'name' | 'namespace' | 'holder'>;

class Recognizer {
  constructor(
    private readonly setup: DeclarativeSetup,
    private readonly parent: DeclaredApplication | undefined,
  ) {}

  visit(node: YamlNode): void {
    const { value } = node;
    if (typeof value === 'string') {
      if (value.includes('\n') && PROMISING.test(value)) this.#visitAll(node.embedded());
    } else if (Array.isArray(value)) this.#visitAll(node.items());
    else if (node.text('kind') && (node.text('apiVersion') || valueAt(value, 'metadata'))) this.#object(node);
    else if (isMap(value) && !this.#pod(node)) for (const entry of node.entries()) this.#valuesEntry(entry);
  }

  #visitAll(nodes: YamlNode[]): void {
    for (const node of nodes) this.visit(node);
  }

  #object(object: YamlNode): void {
    const kind = object.text('kind') as string;
    const isArgo = object.text('apiVersion')?.startsWith('argoproj.io/') ?? true;
    const metadata = object.at('metadata');
    const name = metadata.text('name') ?? metadata.text('generateName') ?? '';
    const identity = { name, namespace: metadata.text('namespace'), holder: object };

    if (isArgo && kind === 'Application') {
      this.#application({ ...identity, kind }, object.at('spec'), [metadata.at('annotations')]);
    } else if (isArgo && kind === 'ApplicationSet') {
      this.#template(identity, object.at('spec', 'template'), metadata.at('annotations'));
    } else if (kind === 'ConfigManagementPlugin') this.#plugin(name, object.at('spec'));
    else if (kind.endsWith('List')) this.#visitAll(object.items('items'));
    else {
      this.setup.objects.push(object);
      if (kind === 'ConfigMap') this.visit(object.at('data'));
      else if (kind === 'Deployment') this.#pod(object);
      else if (kind === 'ArgoCD') this.#repoServerValues(object.at('spec', 'repo'));
      else if (kind === 'HelmRelease') this.visit(object.at('spec', 'values'));
      else if (kind === 'Kustomization' || kind === 'Component') this.#visitAll(object.entries());
    }
  }

  /** The keys of the argocd-apps and argo-cd charts, at any depth, since either may be another chart's dependency. */
  #valuesEntry(entry: YamlNode): void {
    const { key } = entry;
    if (key === 'configs' && !this.parent) this.setup.chartConfigs.push(entry);
    if (key === 'applications' || key === 'additionalApplications' || key === 'applicationsets') {
      for (const holder of [...entry.entries(), ...entry.items()]) this.#chartEntry(holder);
    } else if (key === 'cmp' && entry.at('plugins').exists) {
      for (const plugin of entry.entries('plugins')) this.#plugin(String(plugin.key), plugin);
    } else if (key === 'configManagementPlugins') {
      this.setup.unsupportedPlugins.push(...entry.embedded().flatMap((list) => list.items()));
    } else if (key === 'repoServer') this.#repoServerValues(entry);
    else this.visit(entry);
  }

  #chartEntry(holder: YamlNode): void {
    const name = typeof holder.key === 'string' ? holder.key : (holder.text('name') ?? '');
    const identity = { name, namespace: holder.text('namespace'), holder };
    const annotations = holder.at('additionalAnnotations');
    if (holder.at('template', 'spec').exists) this.#template(identity, holder.at('template'), annotations);
    else if (holder.at('sources').exists || isMap(holder.at('source').value)) {
      this.#application({ ...identity, kind: 'Application' }, holder, [annotations]);
    } else this.visit(holder);
  }

  #template(identity: Identity, template: YamlNode, annotations: YamlNode): void {
    const all = [annotations, template.at('metadata', 'annotations')];
    this.#application({ ...identity, kind: 'ApplicationSet' }, template.at('spec'), all);
  }

  #application(identity: Identity & Pick<DeclaredApplication, 'kind'>, spec: YamlNode, annotations: YamlNode[]): void {
    if (!isMap(spec.value)) return;
    const several = spec.items('sources');
    const sources = (several.length > 0 ? several : [spec.at('source')]).filter(({ value }) => isMap(value));
    const application = { ...identity, spec, sources, annotations, parent: this.parent, children: [] };
    this.setup.applications.push(application);
    this.parent?.children.push(identity.holder);
    // An Argo CD that manages itself has its plugins, and often its Applications, in a source's values.
    for (const source of sources) recognize(inlineValues(source), this.setup, application);
  }

  #plugin(name: string, spec: YamlNode): void {
    const { value: version } = spec.at('version');
    if (isMap(spec.value)) this.setup.plugins.push({ name: version ? `${name}-${version}` : name, spec });
  }

  /** A Deployment, or a patch that does not say what it is. */
  #pod(object: YamlNode): boolean {
    const containers = object.items('spec', 'template', 'spec', 'containers');
    const main = containers.find((container) => REPO_SERVER.test(container.text('name') ?? ''));
    if (!main && !(containers.length > 0 && REPO_SERVER.test(object.text('metadata', 'name') ?? ''))) return false;
    this.setup.repoServers.push({ main, sidecars: containers.filter((container) => container !== main) });
    return true;
  }

  #repoServerValues(main: YamlNode): void {
    const sidecars = ['extraContainers', 'sidecars', 'sidecarContainers'].flatMap((key) => main.items(key));
    if (isMap(main.value)) this.setup.repoServers.push({ main, sidecars });
  }
}

/** A source's `valuesObject`, or else its `values`, which is a string. Argo CD does not merge the two. */
export function inlineValues(source: YamlNode): YamlNode {
  const object = source.at('helm', 'valuesObject');
  return object.exists ? object : source.at('helm', 'values');
}
