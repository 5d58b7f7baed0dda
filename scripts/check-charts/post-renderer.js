// Helm's post-renderer. It saves the whole manifest to MANIFEST_FILE, and lets Helm write only the kinds that hold
// values. The others would fail a release for reasons of no interest here: a missing operator, an immutable selector.
import { readFileSync, writeFileSync } from 'node:fs';
import { documentsOf } from './manifests.js';

const WRITTEN_BY_HELM = ['Secret', 'ConfigMap', 'Namespace'];

const manifest = readFileSync(0, 'utf8');
writeFileSync(process.env.MANIFEST_FILE, manifest);
const kept = documentsOf(manifest).filter(({ object }) => WRITTEN_BY_HELM.includes(object.kind));
// Helm 4 refuses a post-renderer that prints nothing.
const placeholder = 'apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: placeholder\n';
process.stdout.write([placeholder, ...kept.map(({ text }) => text)].join('\n---\n'));
