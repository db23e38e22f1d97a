// Explains a boot of a machine that has its own boot file. Another server sends that file, so Ingot sees only DHCP.

import { needsLookup } from '../../../contract/schema/boot-files.ts';
import type { TimelineEntry } from '../../../contract/schema/explain.ts';
import { type Cause, offerNotTaken, silence } from './causes.ts';
import type { Facts } from './facts.ts';
import { capitalize, LATE_OFFER_MS, stuck, type Verdict } from './judgement.ts';

const noFile = (summary: string, causes: Cause[]): Verdict => stuck(summary, 'dhcp', 'boot-file', causes);

function withheld({ hardware }: Facts, reason: string): Cause {
  return {
    cause: capitalize(reason),
    remedy: `The file may erase its disks. If you want that, see its phase with "ingot hardware get ${hardware}", and resume, unprotect or retire it`,
  };
}

function notNamed(network = 'NAME'): Cause {
  return {
    cause: `The site's DHCP server on ${network} must name the file`,
    remedy: `Give that server the output of "ingot network config ${network}" again`,
  };
}

function notFetched({ ownFiles }: Facts): Cause[] {
  const byName = ownFiles?.files.find(needsLookup);
  const needsAddress = {
    cause: `PXE firmware and U-Boot cannot look up the name ${byName?.server}`,
    remedy: "Give the server's address in netboot.bootFiles",
  };
  const missing = {
    cause: "If it did not boot: the file's server lacks the file, or the machine cannot reach that server",
    remedy: "Read that server's log, and fetch the file from another host on the machine's subnet",
  };
  return byName ? [needsAddress, missing] : [missing];
}

function given(facts: Facts): Verdict {
  const summary = 'was told its own boot file';
  if (!facts.ownFiles?.startAgent)
    return { summary: `${summary}, whose download Ingot cannot see`, reached: 'dhcp', causes: notFetched(facts) };
  const notAgent = {
    cause: "The file does not start Ingot's agent",
    remedy: 'Watch its console. If the file is not meant to, take netboot.bootFilesStartAgent out of the record',
  };
  return stuck(`${summary}, and no agent has connected`, 'dhcp', 'agent', [...notFetched(facts), notAgent]);
}

/** For a machine that has taken no step of a boot. Whatever it asks for, it would be told its file. */
function unheard(facts: Facts): Verdict | undefined {
  const { ownFiles, obstacle, networks, hardware, workflow } = facts;
  if (!ownFiles?.isAgentless || obstacle) return undefined;
  const held = ownFiles.hold ? [withheld(facts, `${hardware} ${ownFiles.hold}, so it is not offered its file`)] : [];
  if (workflow && !workflow.finishedAt) {
    const cause = `While the workflow ${workflow.name} is unfinished, it is offered only Ingot's loader`;
    held.push({ cause, remedy: `If it cannot run that, run "ingot workflow cancel ${workflow.name}"` });
  }
  const unseen = networks
    .filter(({ mode }) => mode === 'external')
    .map(({ name }) => ({ ...notNamed(name), cause: `Ingot sees no DHCP on ${name}, so it may have booted there` }));
  const causes = [...held, ...unseen, ...silence(facts, false)];
  return { summary: 'has its own boot file, and has not been told it by Ingot', expected: 'dhcp', causes };
}

/** Undefined if the `last` step of the boot has nothing to do with an own boot file. */
export function ownFileVerdict(facts: Facts, entries: TimelineEntry[], last?: TimelineEntry): Verdict | undefined {
  if (!last) return unheard(facts);
  const { outcome, message, network, at } = last;
  const cause = capitalize(message);
  switch (outcome) {
    case 'own-file-accepted':
      return given(facts);
    case 'own-file-offered': {
      const accepted = entries.findLast((entry) => entry.outcome === 'own-file-accepted');
      const isProxy = facts.networks.some(({ name, mode }) => name === network && mode === 'proxy');
      const told = given(facts);
      if (accepted && Date.parse(at) - Date.parse(accepted.at) < LATE_OFFER_MS) return told;
      // A BIOS takes a proxy's offer without an answer.
      if (isProxy) return { ...told, causes: [...told.causes, ...offerNotTaken(true)] };
      return noFile('was offered its own boot file, and did not take the offer', offerNotTaken(false));
    }
    case 'own-file-withheld':
      return noFile('was not offered its own boot file', [withheld(facts, message)]);
    case 'own-file-not-named':
      return noFile('has its own boot file, which Ingot cannot offer it here', [notNamed(network)]);
    case 'own-file-unreachable': {
      const remedy = "In netboot.bootFiles, give a server of the Network's address family";
      return noFile('was not offered its own boot file', [{ cause, remedy }]);
    }
    case 'no-such-file': {
      if (!facts.ownFiles?.isAgentless) return undefined;
      const remedy = 'Ingot serves only its own loaders. Put the file on a server of your own, and name that server';
      return noFile('asked Ingot for a file, in place of the server of its own boot file', [
        { cause, remedy },
        ...notFetched(facts),
      ]);
    }
    default:
      return undefined;
  }
}
