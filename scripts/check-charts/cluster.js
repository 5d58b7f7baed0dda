// One chart's objects on the shared API server.

const ANY_CONTENT = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };

/** The collections of a bare API server, by `API-VERSION KIND`. */
export async function builtInKinds({ api }) {
  const { groups } = await api('GET', '/apis');
  const kinds = new Map();
  for (const version of ['v1', ...groups.flatMap(({ versions }) => versions.map(({ groupVersion }) => groupVersion))]) {
    const base = version === 'v1' ? '/api/v1' : `/apis/${version}`;
    for (const { kind, name, namespaced } of (await api('GET', base)).resources) {
      if (!name.includes('/')) kinds.set(`${version} ${kind}`, { base, name, namespaced });
    }
  }
  // An aggregated API has no pod here, and would break discovery for every chart.
  kinds.delete('apiregistration.k8s.io/v1 APIService');
  return kinds;
}

export class Cluster {
  #api;
  #kinds;
  /** The kind of every object that was written, by its path. */
  #written = new Map();

  constructor(kubernetes, kinds, namespace) {
    this.#api = kubernetes.api;
    this.#kinds = kinds;
    this.namespace = namespace;
  }

  async createNamespace(name = this.namespace) {
    if (await this.#api('GET', `/api/v1/namespaces/${name}`)) return;
    await this.#api('POST', '/api/v1/namespaces', { metadata: { name } });
  }

  /** Makes objects that Helm wrote known to `read` and `clear`. */
  track(objects) {
    for (const object of objects) {
      const path = this.#pathOf(object);
      if (path) this.#written.set(path, object.kind);
    }
  }

  /** Creates or replaces what a bare API server can take, and returns how many objects that was. */
  async write(objects) {
    for (const { kind, metadata } of objects) if (kind === 'Namespace') await this.createNamespace(metadata.name);
    const known = objects.filter((object) => this.#pathOf(object));
    this.track(known);
    let count = 0;
    for (const object of known) {
      try {
        await this.#replace(this.#pathOf(object), withoutSchemas(object));
        count++;
      } catch {
        // Every later comparison rests on the Secrets. The server's answer may quote their values.
        if (object.kind === 'Secret') throw new Error(`The API server refused the Secret ${object.metadata.name}.`);
      }
    }
    return count;
  }

  async read(...kinds) {
    const paths = [...this.#written].filter(([, kind]) => kinds.includes(kind)).map(([path]) => path);
    return (await Promise.all(paths.map((path) => this.#api('GET', path)))).filter(Boolean);
  }

  /** Deletes all that was written, but for `spared`. The namespace and the record of Helm's release stay. */
  async clear(spared = []) {
    const sparedPaths = new Set(spared.map((object) => this.#pathOf(object)));
    for (const path of this.#written.keys()) {
      if (sparedPaths.has(path)) continue;
      await this.#delete(path);
      this.#written.delete(path);
    }
  }

  /** Namespaces have no path here, since without controllers one that is deleted never goes. */
  #pathOf({ apiVersion, kind, metadata }) {
    const collection = this.#kinds.get(`${apiVersion} ${kind}`);
    if (!collection || kind === 'Namespace') return undefined;
    const scope = collection.namespaced ? `/namespaces/${metadata.namespace || this.namespace}` : '';
    return `${collection.base}${scope}/${collection.name}/${encodeURIComponent(metadata.name)}`;
  }

  async #replace(path, object) {
    const replaced = await this.#api('PUT', path, object).catch(() => this.#delete(path));
    if (replaced) return;
    const created = await this.#api('POST', path.slice(0, path.lastIndexOf('/')), object);
    if (!created) throw new Error(`${path} is in a namespace that does not exist.`);
  }

  async #delete(path) {
    const left = await this.#api('DELETE', `${path}?propagationPolicy=Background`);
    if (left?.metadata?.finalizers) await this.#api('PATCH', path, { metadata: { finalizers: null } });
  }
}

/** A lookup only asks whether a CRD is there. Its schemas would cost the server seconds, and its webhook has no pod. */
function withoutSchemas(object) {
  if (object.kind !== 'CustomResourceDefinition') return object;
  const { group, names, scope, versions } = object.spec;
  const bare = versions.map(({ name, served, storage }) => ({ name, served, storage, schema: ANY_CONTENT }));
  return { ...object, spec: { group, names, scope, versions: bare } };
}
