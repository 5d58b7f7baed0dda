import type { Application } from '../../applications/setup.ts';
import { formatYaml } from '../../yaml/format.ts';
import { type Finding, finding, replaceWith, subjectOf } from '../finding.ts';
import type { Input } from '../inputs.ts';
import { credentialsIn, isCredential } from './detect.ts';

const ADVICE = 'Put a new one in a store, since Git remembers this one, and refer to it.';

export function* checkCredentials(application: Application, inputs: readonly Input[]): Generator<Finding> {
  const subject = subjectOf(application);
  for (const { place, names, text } of inputs) {
    const isWhole = isCredential(names, text);
    const spans = isWhole ? [] : credentialsIn(text);
    if (!isWhole && spans.length === 0) continue;
    const name = names.join('.') || String(place.path.findLast((key) => typeof key === 'string'));
    if (isWhole) {
      const fix = replaceWith(ADVICE, place, referenceFor(application, names.at(-1)));
      yield finding('clear-credential', place, subject, { message: `${name} is a credential in clear`, fix });
      continue;
    }
    // The rest of the text may hold one that is not recognised, so none of it is shown.
    const lines = spans.map(({ start }) => place.lineWithin(text.slice(0, start).split('\n').length - 1));
    for (const line of new Set(lines)) {
      const inline = `... ${referenceFor(application, undefined)}+ ...`;
      yield finding('clear-credential', place, subject, {
        message: `${name} holds a credential in clear`,
        line,
        fix: { text: ADVICE, yaml: formatYaml(typeof place.key === 'string' ? { [place.key]: inline } : [inline]) },
      });
    }
  }

  for (const source of application.sources) {
    const url = source.at('repoURL');
    if (credentialsIn(url.text() ?? '').length === 0) continue;
    const advice = "Replace the credential, and give the new one to Argo CD in a repository's Secret.";
    yield finding('clear-credential', url, subject, {
      message: 'repoURL holds a credential in clear',
      fix: replaceWith(
        advice,
        url,
        (url.text() ?? '').replace(/\/\/.*@|\?.*/g, (part) => (part[0] === '/' ? '//' : '')),
      ),
    });
  }
}

function referenceFor({ name }: Application, key: string | undefined): string {
  const plain = (text: string | undefined, otherwise: string): string =>
    (/^[\w.-]+$/.test(text ?? '') && text) || otherwise;
  return `ref+vault://kv/${plain(name, 'APP')}#/${plain(key, 'KEY')}`;
}
