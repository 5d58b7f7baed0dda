// Another plugin's `env` and parameters. A secret reference stays as written, for `purser exec` or for the response.

import { ENTRY, PLUGIN, PLUGIN_PARAMETER, WRAPPED } from '../../../argocd/protocol.ts';
import { showReference } from '../../../render/read-fields.ts';
import { asText } from '../../../syntax/references/content.ts';
import { fill } from '../../../syntax/references/fill.ts';
import { holdsMarker } from '../../../syntax/references/markers.ts';
import {
  type FoundReference,
  foundIn,
  keepOnly,
  type Part,
  type StoredContent,
} from '../../../syntax/references/reference.ts';
import { scan } from '../../../syntax/references/scan.ts';
import type { Message } from '../../grpc/message.ts';
import type { Inputs } from './inputs.ts';
import { escapeDollars } from './variables.ts';

export async function rewritePlugin(plugin: Message, inputs: Inputs): Promise<Message> {
  const rewriteVariable = async (entry: Message): Promise<Message[]> => {
    const parts = inputs.scanExpanded(entry.text(ENTRY.value));
    const text = parts && (await fillPublic(parts, ['plugin.env', entry.text(ENTRY.name)], inputs, escapeDollars));
    return !parts ? [entry] : text === undefined ? [] : [entry.with(ENTRY.value, text)];
  };
  const [env, parameters] = await Promise.all([
    Promise.all(plugin.messages(PLUGIN.env).map(rewriteVariable)),
    Promise.all(plugin.messages(PLUGIN.parameters).map((parameter) => rewriteParameter(parameter, inputs))),
  ]);
  return plugin.with(PLUGIN.env, env.flat()).with(PLUGIN.parameters, parameters);
}

async function rewriteParameter(parameter: Message, inputs: Inputs): Promise<Message> {
  const location = [`the plugin parameter ${parameter.text(PLUGIN_PARAMETER.name)}`];
  const rewriteTexts = async (holder: Message, field: number): Promise<Message> => {
    const texts = holder.texts(field).map((text) => {
      const parts = scan(text, { avp: {} });
      return parts ? fillPublic(parts, location, inputs, (value) => value) : text;
    });
    return holder.with(
      field,
      (await Promise.all(texts)).filter((text) => text !== undefined),
    );
  };

  let result = await rewriteTexts(parameter, PLUGIN_PARAMETER.string);
  const array = parameter.message(PLUGIN_PARAMETER.array);
  if (array) result = result.with(PLUGIN_PARAMETER.array, await rewriteTexts(array, WRAPPED));
  const map = parameter.message(PLUGIN_PARAMETER.map);
  if (!map) return result;
  const entries = await Promise.all(map.messages(WRAPPED).map((entry) => rewriteTexts(entry, ENTRY.value)));
  return result.with(
    PLUGIN_PARAMETER.map,
    map.with(
      WRAPPED,
      entries.filter((entry) => entry.all(ENTRY.value).length > 0),
    ),
  );
}

/** The text with its public values filled in; undefined if all of it is an optional reference that is absent. */
async function fillPublic(
  parts: readonly Part[],
  location: string[],
  inputs: Inputs,
  escapeValue: (text: string) => string,
): Promise<string | undefined> {
  const values = new Map<FoundReference, StoredContent | undefined>();
  const read = async (found: FoundReference): Promise<void> => {
    try {
      const resolved = await inputs.read(found);
      const text = resolved && asText(resolved.content);
      // Whoever resolves the plugin's references would take such a value for one of them.
      if (text !== undefined && holdsMarker(text)) return;
      if (text !== undefined) inputs.standIns.sentData.add(text);
      values.set(found, text);
    } catch (error) {
      inputs.failures.add(error, ...location, showReference(found));
    }
  };
  await Promise.all(
    foundIn(parts)
      .filter((found) => inputs.isPublic(found))
      .map(read),
  );

  const pieces = keepOnly(parts, (found) => values.has(found)).map((part) => {
    const content = typeof part === 'string' ? part : fill([part], (found) => values.get(found));
    return typeof part === 'string' || content === undefined ? content : escapeValue(asText(content));
  });
  return pieces.length === 1 && pieces[0] === undefined ? undefined : pieces.join('');
}
