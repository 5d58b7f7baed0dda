// A container of a Deployment or a StatefulSet, with the flags, variables and files that the kubelet would give it.

import { posix } from 'node:path';
import type { ContainerSpec, PodSpec, Volume, VolumeMount, Workload } from '../../../access/kubernetes/objects.ts';
import type { ServiceAccount } from '../../../access/projects/project.ts';
import { configMapContent, secretContent } from '../../../syntax/manifests/secret.ts';
import { invocationOf } from '../shell/invocation.ts';
import type { ClusterReader } from './cluster.ts';

/** The value of a flag or a variable. */
interface Setting {
  value: string;
  /** Where it is set, in words. */
  origin: string;
}

/** One key of a ConfigMap or a Secret in the container's namespace. */
interface DataKey {
  kind: 'ConfigMap' | 'Secret';
  name: string;
  key: string;
}

export type MountedFile = DataKey & { content: Buffer };

/** Those that keep running: an init container counts only if it is a sidecar. */
export function containersOf(workload: Workload, cluster: ClusterReader): Container[] {
  const { containers = [], initContainers = [] } = workload.spec.template.spec;
  const sidecars = initContainers.filter(({ restartPolicy }) => restartPolicy === 'Always');
  return [...containers, ...sidecars].map((spec) => new Container(workload, spec, cluster));
}

export class Container {
  readonly name: string;
  readonly pod: PodSpec;
  readonly account: ServiceAccount;
  /** The command and its arguments. If that runs a shell, the words and joiners of its script, and then its arguments. */
  readonly #words: string[];

  constructor(
    readonly workload: Workload,
    readonly spec: ContainerSpec,
    private readonly cluster: ClusterReader,
  ) {
    this.name = spec.name;
    this.pod = workload.spec.template.spec;
    this.account = { namespace: workload.metadata?.namespace ?? '', name: this.pod.serviceAccountName || 'default' };
    const { argv, lists, shell } = invocationOf([...(spec.command ?? []), ...(spec.args ?? [])]);
    const inScript = (lists[0] ?? []).flatMap(({ words, joiner }) => [...words.map(({ text }) => text), joiner]);
    this.#words = shell ? [...inScript, ...argv.slice(shell.scriptAt + 1)] : argv;
  }

  /** By its command, or by its name where the image's entry point starts the program. */
  runs(program: string): boolean {
    const isValue = (index: number): boolean => /^--[\w-]+$/.test(this.#words[index - 1] ?? '');
    const hasCommand = !(this.#words[0] ?? '-').startsWith('-');
    if (!hasCommand) return String(this.spec.image).includes('argo') && `argocd-${this.name}`.endsWith(program);
    return this.#words.some((word, index) => posix.basename(word) === program && !isValue(index));
  }

  /** Whether it runs `purser COMMAND`, by its own command or by the entry point of its image. */
  runsPurser(command: string): boolean {
    const at = this.#words.indexOf(command);
    const program = at === 0 ? `${this.name} ${this.spec.image}` : this.#words[at - 1];
    return program?.includes('purser') ?? false;
  }

  hasFlag(flag: string): boolean {
    return this.#words.some((word) => isFlag(word, flag));
  }

  /** The last such flag, else the variable that is its default. */
  async setting(flag: string, variable?: string): Promise<Setting | undefined> {
    const at = this.#words.findLastIndex((word) => isFlag(word, flag));
    if (at < 0) return variable === undefined ? undefined : this.variable(variable);
    const written = this.#words[at] === flag ? this.#words[at + 1] : this.#words[at]?.slice(flag.length + 1);
    return { value: await this.#expand(written ?? ''), origin: `the flag ${flag}` };
  }

  /** An empty variable is not set, as for Argo CD. `env` is the part of the container's that counts. */
  async variable(name: string, env = this.spec.env ?? []): Promise<Setting | undefined> {
    for (const [index, { name: given, value = '', valueFrom }] of [...env.entries()].reverse()) {
      if (given !== name) continue;
      const reference = valueFrom?.secretKeyRef ?? valueFrom?.configMapKeyRef;
      const kind = valueFrom?.secretKeyRef ? 'Secret' : 'ConfigMap';
      const found = valueFrom
        ? reference && (await this.#settingAt({ kind, name: reference.name ?? '', key: reference.key }))
        : { value: await this.#expand(value, env.slice(0, index)), origin: `the variable ${name}` };
      if (found) return found.value === '' ? undefined : found;
    }
    for (const { prefix = '', secretRef, configMapRef } of this.spec.envFrom?.toReversed() ?? []) {
      if (!name.startsWith(prefix)) continue;
      const source = (secretRef ?? configMapRef)?.name ?? '';
      const kind = secretRef ? 'Secret' : 'ConfigMap';
      const found = await this.#settingAt({ kind, name: source, key: name.slice(prefix.length) });
      if (found) return found.value === '' ? undefined : found;
    }
    return undefined;
  }

  /** The mount that holds `path`, its volume, and the path within that. */
  mountAt(path: string): { mount: VolumeMount; volume: Volume | undefined; within: string } | undefined {
    const [nearest] = (this.spec.volumeMounts ?? [])
      .map((mount) => ({ mount, rest: posix.relative(mount.mountPath, path) }))
      .filter(({ rest }) => !rest.startsWith('..'))
      .sort((a, b) => a.rest.length - b.rest.length);
    if (!nearest) return undefined;
    const { mount, rest } = nearest;
    const volume = this.pod.volumes?.find(({ name }) => name === mount.name);
    return { mount, volume, within: posix.join(mount.subPath ?? '', rest) };
  }

  /** `unknown` if no ConfigMap or Secret is mounted there, as for a file in the image; `absent` if it lacks the file. */
  async file(path: string): Promise<MountedFile | 'absent' | 'unknown'> {
    const { volume, within = '' } = this.mountAt(path) ?? {};
    const sources = (volume?.projected?.sources ?? (volume ? [volume] : [])).filter((it) => it.configMap ?? it.secret);
    for (const { configMap, secret } of sources) {
      const kind = secret ? 'Secret' : 'ConfigMap';
      const { secretName = '', name = secretName, items = [] } = secret ?? configMap ?? {};
      const key = items.length > 0 ? items.find((item) => item.path === within)?.key : within;
      const content = key && (await this.#read({ kind, name, key }));
      if (key && content) return { kind, name, key, content };
    }
    return sources.length > 0 ? 'absent' : 'unknown';
  }

  /** Fills in Kubernetes' `$(NAME)`, and a shell's `$NAME` and `${NAME}`. An unknown variable stays as it is written. */
  async #expand(text: string, env?: ContainerSpec['env']): Promise<string> {
    let expanded = text;
    for (const [written, name = ''] of text.matchAll(/\$[({]?(\w+)[)}]?/g)) {
      const value = (await this.variable(name, env))?.value ?? written;
      expanded = expanded.replace(written, () => value);
    }
    return expanded;
  }

  async #settingAt(at: DataKey): Promise<Setting | undefined> {
    const content = await this.#read(at);
    return content && { value: content.toString(), origin: `the key ${at.key} of the ${at.kind} ${at.name}` };
  }

  async #read({ kind, name, key }: DataKey): Promise<Buffer | undefined> {
    const object = name ? await this.cluster.read(kind, this.account.namespace, name) : undefined;
    const content = object ? (kind === 'Secret' ? secretContent : configMapContent)(object) : {};
    return Object.hasOwn(content, key) ? content[key] : undefined;
  }
}

function isFlag(word: string, flag: string): boolean {
  return word === flag || word.startsWith(`${flag}=`);
}
