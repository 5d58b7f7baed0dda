// Reading rendered objects. Some charts print megabytes of CRDs, which js-yaml reads many times faster than yaml.
import yaml from 'js-yaml';

// Kubernetes reads `defaultMode: 0755` as octal, and a date as text.
const OCTAL = new yaml.Type('!octal', {
  kind: 'scalar',
  resolve: (text) => /^0[0-7]+$/.test(text),
  construct: (text) => Number.parseInt(text, 8),
});
const { types } = yaml;
const schema = yaml.FAILSAFE_SCHEMA.extend({
  implicit: [OCTAL, types.null, types.bool, types.int, types.float, types.merge],
  explicit: [types.binary],
});

/** Each object of a YAML stream, with its text. */
export function documentsOf(stream) {
  return stream
    .split(/^---(?=\s|$)/m)
    .map((text) => ({ text, object: yaml.load(text, { schema, json: true }) }))
    .filter(({ object }) => object?.kind);
}

export function objectsOf(stream) {
  return documentsOf(stream)
    .flatMap(({ object }) => (object.kind === 'List' ? (object.items ?? []) : [object]))
    .filter(({ metadata }) => metadata?.name);
}

export const nameOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;

export const TRACKING_ID = 'argocd.argoproj.io/tracking-id';

/** Whether Argo CD would delete this live object once it has left the output. */
export function isPrunable({ metadata: { annotations } }) {
  return Boolean(annotations?.[TRACKING_ID]) && !annotations['helm.sh/hook'];
}

const annotationList = ({ metadata }, name) =>
  String(metadata.annotations?.[name] ?? '')
    .split(',')
    .map((entry) => entry.trim());

/** Whether an object is in the cluster after an operation that runs the hooks of these events. */
export function remainsAfter(events, object) {
  if (!object.metadata.annotations?.['helm.sh/hook']) return true;
  return (
    annotationList(object, 'helm.sh/hook').some((event) => events.includes(event)) &&
    !annotationList(object, 'helm.sh/hook-delete-policy').includes('hook-succeeded')
  );
}

/** The values of all Secrets in base64, by `SECRET/KEY`, with the namespace in front if it is another one. */
export function secretKeysOf(objects, namespace) {
  const keys = new Map();
  for (const { metadata, data, stringData } of objects.filter(({ kind }) => kind === 'Secret')) {
    const secret = [undefined, null, '', namespace].includes(metadata.namespace)
      ? metadata.name
      : `${metadata.namespace}/${metadata.name}`;
    for (const [values, encoding] of [
      [data, 'base64'],
      [stringData, 'utf8'],
    ]) {
      for (const [key, value] of Object.entries(values ?? {})) {
        keys.set(`${secret}/${key}`, Buffer.from(String(value ?? ''), encoding).toString('base64'));
      }
    }
  }
  return keys;
}

/** The paths of the fields in which two streams differ. A path does not depend on a random name. */
export function differences(one, other) {
  if (one === other) return [];
  const [left, right] = [fieldsOf(one), fieldsOf(other)];
  return [...new Set([...left.keys(), ...right.keys()])].filter((path) => left.get(path) !== right.get(path));
}

function fieldsOf(stream) {
  const found = new Map();
  const visit = (node, path) => {
    if (typeof node !== 'object' || node === null) found.set(path, String(node));
    else for (const [key, child] of Object.entries(node)) visit(child, `${path}/${key}`);
  };
  for (const [index, { object }] of documentsOf(stream).entries()) visit(object, `${object.kind}#${index}`);
  return found;
}
