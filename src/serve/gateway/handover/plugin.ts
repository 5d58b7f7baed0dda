// Renders with Purser's own plugin. That resolves everything, so what looks like a reference in its output is data.

import { pluginName } from '../../../access/projects/project.ts';
import { HANDOVER_PARAMETER, PARCEL_FORMAT, PROJECT_VARIABLE, pack } from '../../../argocd/parcel.ts';
import { ENTRY, PLUGIN, PLUGIN_PARAMETER, REQUEST, RESPONSE, SOURCE } from '../../../argocd/protocol.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import type { RenderContext } from '../../../render/context.ts';
import { Message } from '../../grpc/message.ts';
import type { ManifestCall } from '../manifest-call.ts';
import type { SentSources } from '../sent-sources.ts';
import type { Unsealer } from '../unseal.ts';
import { isForPlugin } from './choice.ts';
import { decodeHelmBlock } from './helm-block.ts';
import { RefFiles } from './ref-files.ts';

/** The answer for a source that names the plugin or is handed to it; undefined for any other. */
export async function renderWithPlugin(
  source: Message,
  exchange: ManifestCall,
  shared: { unsealer: Unsealer; sent: SentSources },
): Promise<Message | undefined> {
  const { call, request, context } = exchange;
  const forward = async (sent: Message): Promise<Message> => requirePlugin(await exchange.forward(sent));
  const send = async (changed: Message): Promise<Message> => {
    const sent = request.with(REQUEST.source, changed);
    return shared.unsealer.unseal(await forward(sent), sent, { ...exchange, forward });
  };
  const remember = (changed: Message): void =>
    shared.sent.remember(context.application, request.message(REQUEST.source) ?? Message.EMPTY, changed);

  const name = pluginName(context.settings);
  const named = source.message(SOURCE.plugin);
  if (named?.text(PLUGIN.name) === name) {
    const changed = source.with(SOURCE.plugin, withProject(named, context));
    remember(changed);
    return send(changed);
  }
  if (!(await isForPlugin(source, exchange))) return undefined;

  call.facts.handedTo = name;
  const files = new RefFiles(exchange);
  const helm = await decodeHelmBlock(source.message(SOURCE.helm) ?? Message.EMPTY, files);
  const variables = await pack({ helm, options: { ...context.application.options, stable: true } });
  const format = Message.EMPTY.with(PLUGIN_PARAMETER.name, HANDOVER_PARAMETER).with(
    PLUGIN_PARAMETER.string,
    PARCEL_FORMAT,
  );
  const plugin = Message.EMPTY.with(PLUGIN.name, name)
    .with(PLUGIN.env, variables.map(toEntry))
    .with(PLUGIN.parameters, format);
  const changed = source.with(SOURCE.helm, []).with(SOURCE.plugin, withProject(plugin, context));
  // For `manifest-generate-paths`, the repo-server looks for changes in other sources only if it sees the `helm:` block.
  if (!files.hasFetched) remember(changed);

  return (await send(changed)).with(RESPONSE.sourceType, 'Helm');
}

/** A file in the repository can take the plugin out of a source. A source that renders nothing has no type. */
function requirePlugin(response: Message): Message {
  const type = response.text(RESPONSE.sourceType);
  if (type === 'Plugin' || (!type && response.all(RESPONSE.manifests).length === 0)) return response;
  throw new PurserError(
    'input',
    'the repo-server did not render this source with the plugin, so it would be neither resolved nor stable',
    "Remove `plugin` from the source's .argocd-source.yaml.",
  );
}

function withProject(plugin: Message, { application }: RenderContext): Message {
  const others = plugin.messages(PLUGIN.env).filter((entry) => entry.text(ENTRY.name) !== PROJECT_VARIABLE);
  return plugin.with(PLUGIN.env, [...others, toEntry([PROJECT_VARIABLE, application.project ?? ''])]);
}

function toEntry([name, value]: [string, string]): Message {
  return Message.EMPTY.with(ENTRY.name, name).with(ENTRY.value, value);
}
