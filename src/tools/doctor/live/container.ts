// A container of a Deployment or a StatefulSet, with the flags, variables and files that the kubelet would give it.
import { posix } from 'node:path';
import type { ServiceAccount } from '../../../access/projects/project.ts';
import { isMap, listAt, mapAt, textAt, type Value, type ValueMap, valueAt } from '../../../lib/yaml/value.ts';
import { configMapContent, secretContent } from '../../../syntax/manifests/secret.ts';
import { type Cluster, namespaceOf } from './cluster.ts';

type Source = 'ConfigMap' | 'Secret';

export interface Setting {
  value: string;
  /** Where it is set, in words. */
  origin: string;
}

export interface MountedFile {
  kind: Source;
  name: string;
  key: string;
}

export function containersOf(workload: ValueMap, cluster: Cluster): Container[] {
  const pod = mapAt(workload, 'spec', 'template', 'spec');
  const sidecars = listAt(pod, 'initContainers').filter((spec) => textAt(spec, 'restartPolicy') === 'Always');
  return [...listAt(pod, 'containers'), ...sidecars]
    .filter(isMap)
    .map((spec) => new Container(workload, pod, spec, cluster));
}

export class Container {
  /** The command and its arguments. A shell's script is cut at its spaces. */
  readonly #words: string[];

  constructor(
    readonly workload: ValueMap,
    readonly pod: ValueMap,
    readonly spec: ValueMap,
    private readonly cluster: Cluster,
  ) {
    this.#words = [...listAt(spec, 'command'), ...listAt(spec, 'args')].flatMap(
      (word) =>
        String(word)
          .replace(/["']/g, '')
          .match(/[^\s\\]+/g) ?? [],
    );
  }

  get name(): string {
    return textAt(this.spec, 'name') ?? '';
  }

  get account(): ServiceAccount {
    return { namespace: namespaceOf(this.workload), name: textAt(this.pod, 'serviceAccountName') || 'default' };
  }

  /** By its command, or by its name where the image's entry point starts the program. */
  runs(program: string): boolean {
    const isValue = (index: number): boolean => /^--[\w-]+$/.test(this.#words[index - 1] ?? '');
    const hasCommand = !(this.#words[0] ?? '-').startsWith('-');
    if (!hasCommand) return String(this.spec.image).includes('argo') && `argocd-${this.name}`.endsWith(program);
    return this.#words.some((word, index) => posix.basename(word) === program && !isValue(index));
  }

  runsPurser(command: string): boolean {
    const at = this.#words.indexOf(command);
    const program = at === 0 ? `${this.name} ${this.spec.image}` : this.#words[at - 1];
    return program?.includes('purser') ?? false;
  }

  /** The last such flag, else the variable that is its default. */
  async setting(flag: string, variable?: string): Promise<Setting | undefined> {
    const at = this.#words.findLastIndex((word) => word === flag || word.startsWith(`${flag}=`));
    if (at < 0) return variable === undefined ? undefined : this.variable(variable);
    const written = this.#words[at] === flag ? this.#words[at + 1] : this.#words[at]?.slice(flag.length + 1);
    return { value: await this.#expand(written ?? '', listAt(this.spec, 'env')), origin: `the flag ${flag}` };
  }

  /** An empty variable is not set, as for Argo CD. `entries` are those of `env` that count. */
  async variable(name: string, entries = listAt(this.spec, 'env')): Promise<Setting | undefined> {
    for (const [index, entry] of [...entries.entries()].reverse()) {
      if (textAt(entry, 'name') !== name) continue;
      const found = valueAt(entry, 'valueFrom')
        ? await this.#referenced(valueAt(entry, 'valueFrom'))
        : {
            value: await this.#expand(textAt(entry, 'value') ?? '', entries.slice(0, index)),
            origin: `the variable ${name}`,
          };
      if (found) return found.value === '' ? undefined : found;
    }
    for (const entry of listAt(this.spec, 'envFrom').toReversed()) {
      const prefix = textAt(entry, 'prefix') ?? '';
      if (!name.startsWith(prefix)) continue;
      const kind = valueAt(entry, 'secretRef') ? 'Secret' : 'ConfigMap';
      const source = textAt(entry, kind === 'Secret' ? 'secretRef' : 'configMapRef', 'name') ?? '';
      const found = await this.#key({ kind, name: source, key: name.slice(prefix.length) });
      if (found) return found.value === '' ? undefined : found;
    }
    return undefined;
  }

  /** The mount that holds `path`, its volume, and the path within that. */
  mountAt(path: string): { mount: Value; volume: Value | undefined; within: string } | undefined {
    const [nearest] = listAt(this.spec, 'volumeMounts')
      .map((mount) => ({ mount, rest: posix.relative(textAt(mount, 'mountPath') ?? '', path) }))
      .filter(({ rest }) => !rest.startsWith('..'))
      .sort((a, b) => a.rest.length - b.rest.length);
    if (!nearest) return undefined;
    const { mount, rest } = nearest;
    const volume = listAt(this.pod, 'volumes').find((each) => textAt(each, 'name') === textAt(mount, 'name'));
    return { mount, volume, within: posix.join(textAt(mount, 'subPath') ?? '', rest) };
  }

  /** `unknown` if no ConfigMap or Secret is mounted there, as for a file in the image; `absent` if it lacks the file. */
  async file(path: string): Promise<(MountedFile & { content: Buffer }) | 'absent' | 'unknown'> {
    const { volume, within = '' } = this.mountAt(path) ?? {};
    const sources = [volume, ...listAt(volume, 'projected', 'sources')].filter(
      (source) => valueAt(source, 'configMap') ?? valueAt(source, 'secret'),
    );
    for (const source of sources) {
      const kind = valueAt(source, 'secret') ? 'Secret' : 'ConfigMap';
      const spec = valueAt(source, kind === 'Secret' ? 'secret' : 'configMap');
      const items = listAt(spec, 'items');
      const item = items.find((each) => textAt(each, 'path') === within);
      const key = items.length > 0 ? textAt(item, 'key') : within;
      const name = textAt(spec, 'name') ?? textAt(spec, 'secretName') ?? '';
      const content = key && (await this.#read({ kind, name, key }));
      if (key && content) return { kind, name, key, content };
    }
    return sources.length > 0 ? 'absent' : 'unknown';
  }

  async #expand(text: string, entries: Value[]): Promise<string> {
    let expanded = text;
    for (const [written, name = ''] of text.matchAll(/\$[({]?(\w+)[)}]?/g)) {
      const value = (await this.variable(name, entries))?.value ?? written;
      expanded = expanded.replace(written, () => value);
    }
    return expanded;
  }

  async #referenced(valueFrom: Value | undefined): Promise<Setting | undefined> {
    const secret = valueAt(valueFrom, 'secretKeyRef');
    const { name, key } = mapAt(secret ?? valueAt(valueFrom, 'configMapKeyRef'));
    if (typeof name !== 'string' || typeof key !== 'string') return undefined;
    return this.#key({ kind: secret ? 'Secret' : 'ConfigMap', name, key });
  }

  async #key(file: MountedFile): Promise<Setting | undefined> {
    const content = await this.#read(file);
    return content && { value: content.toString(), origin: `the key ${file.key} of the ${file.kind} ${file.name}` };
  }

  async #read({ kind, name, key }: MountedFile): Promise<Buffer | undefined> {
    const object = await this.cluster.get(kind, namespaceOf(this.workload), name);
    const content = object ? (kind === 'Secret' ? secretContent : configMapContent)(object) : {};
    return Object.hasOwn(content, key) ? content[key] : undefined;
  }
}
