// Small pieces for writing the charts of the stable-rendering tests.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { find, parseObjects, secretValues, Workspace } from './workspace.js';

/** A Secret whose keys hold what the given template expressions yield. */
export function secret(name, keys) {
  const lines = Object.entries(keys).map(
    ([key, expression]) => `  ${key}: {{ ${expression} | toString | b64enc | quote }}\n`,
  );
  return `---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: ${name}\ndata:\n${lines.join('')}`;
}

export function configMap(name, keys) {
  const lines = Object.entries(keys).map(([key, expression]) => `  ${key}: {{ ${expression} | toString | toJson }}\n`);
  return `---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n${lines.join('')}`;
}

/** A workload that restarts when `template` changes, in the usual way. */
export function workload(name, template) {
  return `---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${name}
spec:
  selector: { matchLabels: { app: ${name} } }
  template:
    metadata:
      labels: { app: ${name} }
      annotations:
        checksum/secret: {{ include (print $.Template.BasePath "/${template}") . | sha256sum }}
    spec:
      containers: [{ name: main, image: example }]
`;
}

/** `include "password" (list . SECRET KEY SUPPLIED)` prefers the live value even to a supplied one, as Bitnami's does. */
export const GUARDED_PASSWORD = `{{- define "password" -}}
{{- $live := (lookup "v1" "Secret" (index . 0).Release.Namespace (index . 1)).data | default dict -}}
{{- if hasKey $live (index . 2) }}{{ index $live (index . 2) | b64dec }}
{{- else }}{{ index . 3 | default (randAlphaNum 20) }}{{ end -}}
{{- end -}}`;

/** A key built a character at a time, as JupyterHub's are. No single draw can be found in it. */
export const SPLICED_KEY = `{{- define "hex" -}}
{{- range until . }}{{ printf "%x" (mod (atoi (randNumeric 4)) 16) }}{{ end -}}
{{- end -}}`;

/** One application with one chart, `app`, and a state directory. */
class StableApp extends Workspace {
  state = join(this.base, 'state');

  constructor(files, { flags = [], ...options } = {}) {
    super(options);
    this.flags = ['--app', 'shop', '--state-dir', this.state, ...flags];
    this.chart('app', files);
  }

  /** Replaces the chart, as an upgrade does. */
  upgrade(files) {
    rmSync(join(this.repo, 'app'), { recursive: true });
    return this.chart('app', files);
  }

  args(values = {}, ...flags) {
    const name = `values-${Math.random().toString(36).slice(2)}.json`;
    this.write({ [name]: values });
    return ['render', 'app', '-f', name, ...this.flags, ...flags];
  }

  async render(values, ...flags) {
    const { status, stdout, stderr } = await this.purser(this.args(values, ...flags));
    if (status !== 0) throw new Error(stderr);
    const objects = parseObjects(stdout);
    const secrets = objects
      .filter(({ kind }) => kind === 'Secret')
      .map((object) => [object.metadata.name, secretValues(object)]);
    return {
      text: stdout,
      notices: stderr,
      objects,
      secrets: Object.fromEntries(secrets),
      data: (name) => find(objects, 'ConfigMap', name).data,
      checksum: (name) => find(objects, 'Deployment', name).spec.template.metadata.annotations['checksum/secret'],
    };
  }

  command(...args) {
    return this.purser([...args, '--state-dir', this.state]);
  }

  ledgerText() {
    const [file] = readdirSync(this.state, { recursive: true }).filter((name) => name.endsWith('.json'));
    return readFileSync(join(this.state, file), 'utf8');
  }

  loseState() {
    rmSync(this.state, { recursive: true, force: true });
  }
}

/** Makes applications that are removed after the test. */
export function stableApps(onTestFinished) {
  return (files, options) => {
    const app = new StableApp(files, options);
    onTestFinished(() => app.remove());
    return app;
  };
}
