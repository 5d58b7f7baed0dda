// Decides what becomes of each source of an Application.

import { blocksOf, detectType } from '../../argocd/renderer.ts';
import { mapAt } from '../../lib/yaml/value.ts';
import { recogniseAvp } from '../repository/avp.ts';
import type { Conversion, Subject } from './conversion.ts';
import { fromAvp } from './from-avp.ts';
import { fromHelm } from './from-helm.ts';
import { refusal } from './refusal.ts';

export type Outcome = (Conversion & { wasAvp: boolean }) | { left: string };

const READY = { left: 'nothing to change' };

export function convertSource(subject: Subject): Outcome {
  const { source, folder, plugin } = subject;
  const blocks = blocksOf(source.value);
  if (blocks.length > 1) {
    throw refusal(
      `the source has both ${blocks.join(' and ')}, which Argo CD does not render`,
      blocks.includes('helm') ? 'Keep only `helm`, and run again.' : 'Keep one of them, and run again.',
    );
  }
  if (source.text('plugin', 'name') === plugin) return READY;

  const avp = recogniseAvp(mapAt(source.value), subject);
  const detected = source.text('chart') ? 'helm' : folder && detectType(folder.directory);
  const seemsChart = detected ? detected === 'helm' : source.at('helm').exists;
  const isChart = avp ? avp.type === 'helm' : blocks[0] === 'helm' || (blocks.length === 0 && seemsChart);
  if (isChart && detected === 'kustomize' && subject.target === 'plugin')
    throw refusal(
      "the plugin would build the kustomization in the chart's folder",
      'Move it elsewhere, or use --to gateway.',
    );

  if (avp || isChart) {
    const conversion = avp ? fromAvp(avp, subject) : fromHelm(subject);
    return conversion ? { ...conversion, wasAvp: avp !== undefined } : READY;
  }
  if (blocks[0] === 'plugin') return { left: 'another plugin renders it' };
  if (blocks.length > 0 || folder) return { left: 'neither a chart nor for argocd-vault-plugin' };
  return { left: 'only its folder can tell what it is: add --repo' };
}
