// Decides what becomes of each source of an Application.

import { readApplicationSource } from '../../argocd/application.ts';
import { blocksOf, chooseRenderer, detectType } from '../../argocd/renderer.ts';
import { recogniseAvp } from '../repository/avp.ts';
import type { Conversion, Subject } from './conversion.ts';
import { fromAvp } from './from-avp.ts';
import { fromHelm } from './from-helm.ts';
import { refusal } from './refusal.ts';

export type Outcome = (Conversion & { wasAvp: boolean }) | { left: string };

const READY = { left: 'nothing to change' };

export function convertSource(subject: Subject): Outcome {
  const { source, folder, plugin } = subject;
  const written = readApplicationSource(source.value);
  const blocks = blocksOf(source.value);
  const detected = written.chart ? 'helm' : folder && detectType(folder.directory);
  // Without the folder, even an empty `helm:` is taken as a sign of a chart.
  const renderer = chooseRenderer(blocks, detected ?? (source.at('helm').exists ? 'helm' : undefined));
  if (renderer === 'conflict') {
    throw refusal(
      `the source has both ${blocks.join(' and ')}, which Argo CD does not render`,
      blocks.includes('helm') ? 'Keep only `helm`, and run again.' : 'Keep one of them, and run again.',
    );
  }
  if (written.plugin?.name === plugin) return READY;

  const avp = recogniseAvp(written, subject);
  const isChart = (avp ? avp.type : renderer) === 'helm';
  if (isChart && detected === 'kustomize' && subject.target === 'plugin')
    throw refusal(
      "the plugin would build the kustomization in the chart's folder",
      'Move it elsewhere, or use --to gateway.',
    );

  if (avp || isChart) {
    const conversion = avp ? fromAvp(avp, subject) : fromHelm(subject);
    return conversion ? { ...conversion, wasAvp: avp !== undefined } : READY;
  }
  if (renderer === 'plugin') return { left: 'another plugin renders it' };
  if (renderer) return { left: 'neither a chart nor for argocd-vault-plugin' };
  return { left: 'only its folder can tell what it is: add --repo' };
}
