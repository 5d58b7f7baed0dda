import { ENTRY } from '../../../argocd/protocol.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import type { Value, ValueMap } from '../../../lib/yaml/value.ts';
import { listItemsOf, parseParameterName, withValueAt } from '../../../render/helm/parameters.ts';
import { asText } from '../../../syntax/references/content.ts';
import { soleReference } from '../../../syntax/references/fill.ts';
import { holdsMarker } from '../../../syntax/references/markers.ts';
import type { Message } from '../../grpc/message.ts';
import type { Inputs } from './inputs.ts';
import { escapeDollars } from './variables.ts';

/** Text that `--set` would give a type, and then print as other text. */
const ALTERED_BY_TYPING =
  /^(?!(true|false|0|-?[1-9]\d*)$)([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Nn][Uu][Ll][Ll]|[+-]\d+)$/;

/** Neither, if the parameter is dropped. */
interface Rewritten {
  parameter?: Message;
  subtree?: ValueMap;
}

/** `--set` carries only text, so a map or a list comes back as a subtree for the inline values. */
export async function rewriteParameters(
  written: readonly Message[],
  inputs: Inputs,
): Promise<{ parameters: Message[]; subtrees: ValueMap[] }> {
  const lastOf = new Map(written.map((parameter, index) => [parameter.text(ENTRY.name), index]));
  const results = await Promise.all(
    written.map(async (parameter, index): Promise<Rewritten> => {
      if (!holdsMarker(parameter.text(ENTRY.value))) return { parameter };
      return lastOf.get(parameter.text(ENTRY.name)) === index ? rewriteParameter(parameter, inputs) : {};
    }),
  );
  return {
    parameters: results.flatMap(({ parameter }) => parameter ?? []),
    subtrees: results.flatMap(({ subtree }) => (subtree ? [subtree] : [])),
  };
}

async function rewriteParameter(parameter: Message, inputs: Inputs): Promise<Rewritten> {
  const [name, written] = [parameter.text(ENTRY.name), parameter.text(ENTRY.value)];
  const location = [`the parameter ${name}`];
  const assign = (text: string): Rewritten => {
    inputs.standIns.expect(text, location);
    const changed = parameter.with(ENTRY.value, text);
    return { parameter: ALTERED_BY_TYPING.test(text) ? changed.with(ENTRY.forceString, true) : changed };
  };

  const list = listItemsOf(written);
  if (list) {
    const items = await Promise.all(list.map((item) => fillText(item, location, inputs)));
    return assign(`{${items.flatMap((item) => (item === undefined ? [] : asSetText(item))).join(',')}}`);
  }
  const value = await fillText(written, location, inputs);
  if (value === undefined) return {};
  if ('text' in value || typeof value.sole !== 'object' || parameter.flag(ENTRY.forceString))
    return assign(asSetText(value));

  const path = parseParameterName(name);
  if (path.length > 0 && path.every((step) => typeof step === 'string'))
    return { subtree: withValueAt({}, path, value.sole) as ValueMap };
  const message = 'the gateway cannot set an item of a list to a map or a list';
  inputs.failures.add(new PurserError('value', message, 'Put the reference into valuesObject.'), ...location);
  return {};
}

/** Text that is ready for `--set`, or the value of a reference that stands alone. */
type Filled = { text: string } | { sole: Value };

async function fillText(written: string, location: string[], inputs: Inputs): Promise<Filled | undefined> {
  const parts = inputs.scanExpanded(written);
  if (!parts) return { text: written };
  // Argo CD would not escape a comma that follows a value which ends in a backslash.
  const escaped = parts.map((part) => (typeof part === 'string' ? part.replace(/^,/, '\\,') : part));
  const value = await inputs.fill(escaped, location, escapeForSet);
  if (value === undefined) return undefined;
  return soleReference(parts) ? { sole: value } : { text: String(value) };
}

function asSetText(filled: Filled): string {
  return 'text' in filled ? filled.text : escapeForSet(asText(filled.sole));
}

/** Argo CD expands dollars and escapes bare commas, and then Helm reads backslashes and braces. */
function escapeForSet(text: string): string {
  return escapeDollars(text.replace(/[\\,{}]/g, '\\$&'));
}
