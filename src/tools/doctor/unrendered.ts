// Why a source was not rendered: through a fault of its own, or because something is not at hand here.

import type { DeclaredApplication } from '../repository/setup.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { elideText } from './credentials/elide.ts';
import { type Finding, finding, subjectOf } from './finding.ts';

const SURELY_FAILS =
  /^the file .* does not exist$|names a source that the Application does not have$|^Argo CD would answer/;
/** A chart may ask for APIs that only the cluster has, or for a real value in the place of a reference. */
const LIKELY_FAILS = /^helm template fails(?!: the chart requires)/;

export function notRendered(
  application: DeclaredApplication,
  source: YamlNode,
  { code, message, next }: { code?: string; message: string; next: string },
): Finding {
  const subject = subjectOf(application);
  // A program's own words may quote any value, so only the name of what failed is kept.
  const reason = elideText(code === 'program' ? (message.split(/: |\n/, 1)[0] as string) : message);
  const fix = { text: elideText(next) };
  if (SURELY_FAILS.test(message)) return finding('render-fails', source, subject, { message: reason, fix });
  if (LIKELY_FAILS.test(message))
    return finding('render-fails', source, subject, { message: reason, fix, severity: 'warning' });
  return finding('not-rendered', source, subject, { message: `not rendered: ${reason}`, fix });
}
