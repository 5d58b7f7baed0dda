// Running Helm and Purser on one chart, in a namespace of its own.
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { tool } from '../../test/support/tools.js';
import { PURSER, Workspace } from '../../test/support/workspace.js';
import { Cluster } from './cluster.js';
import { nameOf, objectsOf, remainsAfter, TRACKING_ID } from './manifests.js';

const POST_RENDERER = fileURLToPath(new URL('post-renderer.js', import.meta.url));
const HOOKS_OF_A_SYNC = ['pre-install', 'pre-upgrade', 'post-install', 'post-upgrade'];

/** Purser refused to render. */
export class Stop extends Error {
  verdict = 'STOP';
}

export class HelmFailure extends Error {}

/** All charts share one, so that what Helm and Purser cache in the home folder is made once. */
export function createWorkspace(helm, kubernetes) {
  const workspace = new Workspace({ helm, env: { KUBECONFIG: kubernetes.kubeconfig } });
  workspace.env.HELM_PLUGINS = join(workspace.repo, 'plugins');
  // Helm 4 takes a post-renderer only as a plugin, and Helm 3 only as a program.
  const plugin = {
    apiVersion: 'v1',
    type: 'postrenderer/v1',
    name: 'filter',
    version: '1.0.0',
    runtime: 'subprocess',
    runtimeConfig: { platformCommand: [{ command: process.execPath, args: [POST_RENDERER] }] },
  };
  return helm === 'helm' ? workspace.write({ 'plugins/filter/plugin.yaml': plugin }) : workspace;
}

export class Trial {
  #name;
  #version;
  #workspace;
  #isKept;
  #folder;
  #steps = 0;

  constructor({ name, version, workspace, kubernetes, kinds, isKept }) {
    this.#name = name;
    this.#version = version;
    this.#workspace = workspace;
    this.#isKept = isKept;
    this.#folder = join(workspace.base, 'charts', name);
    mkdirSync(this.#folder, { recursive: true });
    this.namespace = `${name.toLowerCase().replace(/[^a-z0-9]+/g, '-')}-${version}`;
    this.cluster = new Cluster(kubernetes, kinds, this.namespace);
  }

  /** The path of a state folder, which is empty until a render uses it. */
  state(name) {
    return join(this.#folder, `state-${name}`);
  }

  template(chart) {
    return this.#helm(chart.helm(this.namespace));
  }

  /** Runs `helm install` or `helm upgrade`, and returns all objects that it rendered. */
  async release(verb, chart) {
    const manifestFile = join(this.#folder, `${++this.#steps}-helm-${verb}.yaml`);
    const flags = [
      ...['--no-hooks', '--skip-crds', '--take-ownership', '--disable-openapi-validation', '--qps', '500'],
      ...(this.#version === '4'
        ? ['--force-conflicts', '--post-renderer', 'filter']
        : ['--post-renderer', process.execPath, '--post-renderer-args', POST_RENDERER]),
      ...['--output', 'json'],
    ];
    const answer = await this.#helm([...chart.helmRelease(verb, this.namespace), ...flags], {
      MANIFEST_FILE: manifestFile,
    });
    const { manifest, hooks } = JSON.parse(answer);
    const writtenByHelm = objectsOf(manifest);
    this.cluster.track(writtenByHelm);

    // Only Helm 4 shows hooks to the post-renderer.
    const streams = [readFileSync(manifestFile, 'utf8'), ...(hooks ?? []).map((hook) => hook.manifest)];
    const identify = (object) => `${object.metadata.namespace} ${nameOf(object)}`;
    const rendered = new Map(streams.flatMap(objectsOf).map((object) => [identify(object), object]));
    const done = new Set(writtenByHelm.map(identify));
    // No pod runs here, so Helm would wait for a hook's Job forever. What hooks leave behind is written in its place.
    const rest = [...rendered.values()].filter(
      (object) => !done.has(identify(object)) && remainsAfter([`pre-${verb}`, `post-${verb}`], object),
    );
    // After an upgrade only the Secrets are read, and Purser's output replaces the rest.
    await this.cluster.write(rest.filter(({ kind }) => verb === 'install' || kind === 'Secret'));
    return [...rendered.values()];
  }

  /** Returns the output of `purser render --live`. `step` names it under `--keep`. */
  async render(step, chart, state) {
    const args = [...chart.purser(this.namespace), '--live', '--state-dir'];
    const kept = this.#isKept && (await this.#keep(step, args, state));
    const { status, stdout, stderr } = await this.#workspace.purser([...args, state]);
    if (kept) {
      writeFileSync(join(kept, 'output.yaml'), stdout);
      writeFileSync(join(kept, 'stderr.txt'), stderr);
    }
    if (status !== 0) throw new Stop(`${step}: ${oneLine(startingAt('error[', stderr))}`);
    return stdout;
  }

  /** Applies Purser's output as Argo CD would, which marks what it owns. Returns a count for the report. */
  async sync(output) {
    const objects = objectsOf(output).filter((object) => remainsAfter(HOOKS_OF_A_SYNC, object));
    for (const object of objects) {
      const { apiVersion, kind, metadata } = object;
      const group = apiVersion.includes('/') ? apiVersion.split('/')[0] : '';
      const id = `${this.#name}:${group}/${kind}:${metadata.namespace || this.namespace}/${metadata.name}`;
      metadata.annotations = { ...metadata.annotations, [TRACKING_ID]: id };
    }
    return `${await this.cluster.write(objects)}/${objects.length}`;
  }

  async #helm(args, env) {
    if (this.#isKept) console.error(`$ helm ${args.join(' ')}`);
    const { status, stdout, stderr } = await this.#workspace.run('helm', args, { env });
    if (status === 0) return stdout;
    // The API server quotes what it refuses, which may be a whole Secret.
    const message = startingAt('Error:', stderr).replace(/Invalid value: .*/g, 'Invalid value');
    throw new HelmFailure(`helm ${args[0]} fails: ${oneLine(message).slice(0, 300)}`);
  }

  /** Saves what a render starts from, with a script that puts it back and renders again. */
  async #keep(step, args, state) {
    const folder = join(this.#folder, `${++this.#steps}-${step.replace(/\W+/g, '-')}`);
    mkdirSync(join(folder, 'state'), { recursive: true, mode: 0o700 });
    if (existsSync(state)) cpSync(state, join(folder, 'state'), { recursive: true });
    const items = (await this.cluster.read('Secret', 'ConfigMap')).map(({ metadata, ...object }) => {
      const { name, namespace, labels, annotations } = metadata;
      return { ...object, metadata: { name, namespace, labels, annotations } };
    });
    writeFileSync(join(folder, 'live.json'), JSON.stringify({ apiVersion: 'v1', kind: 'List', items }, null, 2));

    const inside = `nsenter --target ${process.pid} --user --net --preserve-credentials`;
    const kubectl = `${inside} ${quote(tool('kubectl'))}`;
    const script = [
      '#!/bin/sh -e',
      ...Object.entries(this.#workspace.env).map(([name, value]) => `export ${name}=${quote(value)}`),
      `cd ${quote(folder)}`,
      'rm -rf state-again && cp -a state state-again',
      `${kubectl} delete secrets,configmaps --all --namespace ${this.namespace} >/dev/null`,
      items.length > 0 ? `${kubectl} replace --force --validate=false -f live.json >/dev/null` : '',
      `cd ${quote(this.#workspace.repo)}`,
      `exec ${inside} ${[process.execPath, PURSER, ...args, join(folder, 'state-again')].map(quote).join(' ')} "$@"\n`,
    ];
    writeFileSync(join(folder, 'again.sh'), script.join('\n'), { mode: 0o755 });
    console.error(`$ ${join(folder, 'again.sh')}`);
    return folder;
  }
}

/** Notices and warnings come before the error. */
const startingAt = (marker, text) => text.slice(Math.max(0, text.indexOf(marker)));
const oneLine = (text) => text.replace(/\s+/g, ' ').trim().slice(0, 800);
const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
