import { until } from '../../src/apps/lab/until.ts';
import { launchBrowser, openProfile } from '../apps/web/support/browser.ts';
import { installation, inventoryOf } from '../apps/web/support/machines.ts';
import { hardware, macFor, workflow } from '../support/records.ts';
import { mergeStatuses } from '../support/statuses.ts';
import { Site } from './engine/site.ts';
import { timed } from './engine/usage.ts';

const MACHINES = 10_000;
const WAITING = 300;
const FAILED = 100;
const LOADS = 7;

const nameOf = (index: number) => `node-${String(index).padStart(5, '0')}`;

async function fill(site: Site) {
  const { server } = site;
  for (let from = 0; from < MACHINES; from += 1000) {
    const indexes = Array.from({ length: 1000 }, (_, offset) => from + offset);
    const machine = (index: number) => {
      const interfaces = [{ mac: macFor(index), address: `198.18.${index >> 7}.${(index % 128) + 1}/15` }];
      return hardware(nameOf(index), { interfaces }, { rack: `r${Math.floor(index / 40)}`, role: `role${index % 3}` });
    };
    const status = (index: number) => ({
      standing: 'accepted',
      inventory: inventoryOf(index, macFor(index), index % 3 === 0 ? 4 : 0),
      installed: index % 4 > 0 ? installation(`install-${index}`) : undefined,
    });
    await server.apply(indexes.map(machine));
    await mergeStatuses(server, Object.fromEntries(indexes.map((index) => [nameOf(index), status(index)])));
  }
  const work = (index: number) =>
    workflow(`work-${index}`, {
      template: 'hello',
      hardware: nameOf(index * 24),
      startTimeout: index < FAILED ? '1s' : '2h',
    });
  await server.apply(Array.from({ length: WAITING + FAILED }, (_, index) => work(index)));
  await until('the timeouts', 120, async () => (await site.count('timeout')) === FAILED || undefined, 500);
  await server.sql('vacuum analyze');
}

function report(title: string, times: number[], target = '') {
  const sorted = times.toSorted((a, b) => a - b).map(Math.round);
  console.log(`${title.padEnd(46)}median ${sorted[sorted.length >> 1]} ms, worst ${sorted.at(-1)} ms${target}`);
}

export async function run() {
  const browser = await launchBrowser();
  await Site.use(async (site) => {
    const { server } = site;
    await fill(site);
    console.log(
      `The console's fleet page: ${MACHINES} machines with inventories, ${WAITING} waiting and ${FAILED} failed workflows`,
    );
    const { page, signIn, go, faults } = await openProfile(browser, server.client);
    const shows = (selector: string, text: string) =>
      page.waitForFunction(
        ([place, wanted]) => document.querySelector(place)?.textContent.includes(wanted),
        [selector, text],
      );
    const devtools = await page.context().newCDPSession(page);
    await signIn();

    const times = { load: [], search: [], change: [], records: [] };
    for (let round = 0; round < LOADS; round++) {
      await page.goto('about:blank');
      await devtools.send('Network.clearBrowserCache');
      await go('');
      await shows('output', `${MACHINES.toLocaleString('en')} machines`);
      // By the page's own clock, from the start of its navigation until the full table has been painted.
      times.load.push(
        await page.evaluate(
          () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))),
        ),
      );

      const name = nameOf(MACHINES - 100 + round);
      const search = page.locator('input[type=search]');
      times.search.push(await timed(() => search.fill(name).then(() => shows('tbody', name))));
      times.change.push(
        await timed(() =>
          server.ok('POST', `/hardware/${name}/label`, { set: { seen: 'yes' } }).then(() => shows('tbody', 'seen=yes')),
        ),
      );
      times.records.push(await timed(() => server.client.list({ plural: 'hardware' })));
    }
    if (faults.length > 0) throw new Error(faults.join('\n'));
    report('Opening it, with an empty cache', times.load, ' (target 1000 ms)');
    report('Its first search', times.search);
    report('A change by REST, until the page shows it', times.change);
    report('Beside it: only fetching every whole record', times.records);
  }).finally(() => browser.close());
}
