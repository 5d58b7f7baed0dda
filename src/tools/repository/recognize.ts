// Finds Applications, plugins and repo-servers in a document, whatever they are wrapped in.
import { isMap, valueAt } from '../../lib/yaml/value.ts';
import type { DeclarativeSetup, DeclaredApplication } from './setup.ts';
import type { YamlNode } from './yaml-node.ts';

/** A string is parsed only if it may hold something to find. */
const PROMISING =
  /kind"?: *["']?(Application|ConfigManagementPlugin)|repo-?server|cmp-server|\bcmp:|configManagementPlugins|application(s|sets):/i;
const REPO_SERVER = /repo-server$/;

/** Adds what `place` holds to `setup`. */
export function recognize(place: YamlNode, setup: DeclarativeSetup, parent?: DeclaredApplication): void {
  new Recognizer(setup, parent).visit(place);
}

class Recognizer {
  constructor(
    private readonly setup: DeclarativeSetup,
    private readonly parent: DeclaredApplication | undefined,
  ) {}

  visit(place: YamlNode): void {
    const { value } = place;
    if (typeof value === 'string') {
      if (value.includes('\n') && PROMISING.test(value)) this.#visitAll(place.embedded());
    } else if (Array.isArray(value)) this.#visitAll(place.items());
    else if (place.text('kind') && (place.text('apiVersion') || valueAt(value, 'metadata'))) this.#object(place);
    else if (isMap(value) && !this.#pod(place)) for (const entry of place.entries()) this.#valuesEntry(entry);
  }

  #visitAll(places: YamlNode[]): void {
    for (const place of places) this.visit(place);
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
      for (const spec of entry.embedded().flatMap((list) => list.items())) {
        this.setup.plugins.push({ name: spec.text('name') ?? '', spec, isLegacy: true });
      }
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

  #template(
    identity: Pick<DeclaredApplication, 'name' | 'namespace' | 'holder'>,
    template: YamlNode,
    annotations: YamlNode,
  ): void {
    const all = [annotations, template.at('metadata', 'annotations')];
    this.#application({ ...identity, kind: 'ApplicationSet' }, template.at('spec'), all);
  }

  #application(
    identity: Omit<DeclaredApplication, 'spec' | 'sources' | 'annotations'>,
    spec: YamlNode,
    annotations: YamlNode[],
  ): void {
    if (!isMap(spec.value)) return;
    const several = spec.items('sources');
    const sources = (several.length > 0 ? several : [spec.at('source')]).filter(({ value }) => isMap(value));
    const application = { ...identity, spec, sources, annotations, parent: this.parent };
    this.setup.applications.push(application);
    // An Argo CD that manages itself has its plugins, and often its Applications, in a source's values.
    for (const source of sources) recognize(inlineValues(source), this.setup, application);
  }

  #plugin(name: string, spec: YamlNode): void {
    const { value: version } = spec.at('version');
    if (isMap(spec.value))
      this.setup.plugins.push({ name: version ? `${name}-${version}` : name, spec, isLegacy: false });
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
