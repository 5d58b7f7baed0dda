import { describe, expect, it } from 'vitest';
import type { ValueMap } from '../lib/yaml/value.ts';
import { stamp, TRACKING_ID, type Tracking } from './tracking.ts';

const INSTALLATION_ID = 'argocd.argoproj.io/installation-id';
const ID = 'shop:apps/Deployment:prod/web';

function stamped(changes: Partial<Tracking>, fields: ValueMap = {}): ValueMap {
  const object = structuredClone({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, ...fields });
  stamp(object, {
    application: 'shop',
    namespace: 'prod',
    method: '',
    labelKey: 'app',
    installationId: '',
    ...changes,
  });
  return object;
}

describe('stamp', () => {
  it.each([
    ['', { annotations: { [TRACKING_ID]: ID, [INSTALLATION_ID]: 'east' } }],
    ['annotation', { annotations: { [TRACKING_ID]: ID, [INSTALLATION_ID]: 'east' } }],
    ['label', { labels: { app: 'shop' } }],
    ['annotation+label', { annotations: { [TRACKING_ID]: ID, [INSTALLATION_ID]: 'east' }, labels: { app: 'shop' } }],
  ])('marks by the method %j', (method, marks) => {
    expect(stamped({ method, installationId: 'east' }).metadata).toEqual({ name: 'web', ...marks });
  });

  it("takes the object's own namespace, and replaces the marks that it came with", () => {
    const metadata = {
      name: 'a',
      namespace: 'own',
      annotations: { [TRACKING_ID]: 'x', [INSTALLATION_ID]: 'x', kept: 'a' },
    };

    expect(stamped({}, { apiVersion: 'v1', kind: 'Secret', metadata }).metadata).toEqual({
      ...metadata,
      annotations: { [TRACKING_ID]: 'shop:/Secret:own/a', kept: 'a' },
    });
  });

  it('cuts a long label only where the annotation holds the whole name', () => {
    const application = `${'n'.repeat(62)}_shop`;

    expect(stamped({ application, method: 'annotation+label' })).toHaveProperty('metadata.labels.app', 'n'.repeat(62));
    expect(stamped({ application, method: 'label' })).toHaveProperty('metadata.labels.app', application);
  });

  it('labels pods only with the key of early releases', () => {
    const labelKey = 'applications.argoproj.io/app-name';
    const spec = (labels: ValueMap) => ({ replicas: 1, template: { metadata: { labels } } });

    expect(stamped({ method: 'label', labelKey }, { spec: spec({ a: 'b' }) }).spec).toEqual(
      spec({ a: 'b', [labelKey]: 'shop' }),
    );
    expect(stamped({ method: 'label' }, { spec: spec({ a: 'b' }) }).spec).toEqual(spec({ a: 'b' }));
  });

  it('leaves a CRD alone, and everything if the request has no label key', () => {
    const crd = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };

    expect([stamped({}, crd).metadata, stamped({ labelKey: '' }).metadata]).toEqual([{ name: 'web' }, { name: 'web' }]);
  });

  it('refuses annotations that are not text, as the repo-server does', () => {
    expect(() => stamped({}, { metadata: { annotations: { port: 80 } } })).toThrow('not all text');
  });
});
