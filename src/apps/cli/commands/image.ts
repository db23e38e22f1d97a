import { type Command, Option } from 'commander';
import { imageType, isHttpUrl } from '../../../contract/protocol/image.ts';
import { formatBytes } from '../../../contract/protocol/scalars.ts';
import {
  IMAGE_NOUNS,
  type Image,
  type ImageSpec,
  type ImageStatus,
  imageArch,
  imageSchema,
} from '../../../contract/schema/image.ts';
import { isOfficial, officialImage, officialNames } from '../../../contract/schema/official-images.ts';
import { didYouMean } from '../../../contract/schema/suggest.ts';
import { decodeText } from '../../../contract/schema/yaml.ts';
import { durationArgument, examples, readInput, signalAfter } from '../arguments.ts';
import { connect } from '../connect.ts';
import { addMoveCommand } from '../image/move.ts';
import { ProgressBar } from '../image/progress-bar.ts';
import { importWarnings, systemRows } from '../image/system.ts';
import { awaitImage, fetchImage, uploadImage } from '../image/transfer.ts';
import { clearLine, formatTable, formatTime, print, printData, printWarnings } from '../output.ts';
import { addKindCommand, type KindView } from '../records.ts';
import { formatProgress } from '../workflow/view.ts';

const sizeOf = (bytes?: number): string | undefined => (bytes === undefined ? undefined : formatBytes(bytes));
const sourceOf = ({ spec }: Image): string | undefined => spec.official ?? spec.url ?? spec.file;

function describe(image: Image): string {
  const { metadata, status } = image;
  return formatTable([
    ['Name', metadata.name],
    ...(metadata.project ? [['Project', metadata.project]] : []),
    ['Source', sourceOf(image)],
    ['Type', image.spec.type],
    [
      'State',
      [status.state, status.progress && formatProgress(status.progress), status.message].filter(Boolean).join(': '),
    ],
    ['Digest', status.digest],
    ['Verified against', status.checksum],
    [status.type ? 'Size' : 'Disk size', sizeOf(status.size)],
    ['Data', sizeOf(status.dataBytes)],
    ['Stored', sizeOf(status.storedBytes)],
    ['Partition table', status.table && `${status.table}, ${status.sectorSize}-byte sectors`],
    ...systemRows(status),
    ['Imported', formatTime(status.importedAt)],
    ['Unfinished workflows', status.inUseBy],
  ]);
}

const view: KindView<ImageSpec, ImageStatus> = {
  schema: imageSchema,
  example: 'debian-13',
  describe,
  columns: {
    name: ({ metadata }) => metadata.name,
    state: ({ status }) => status.state,
    size: ({ status }) => sizeOf(status.size),
    stored: ({ status }) => sizeOf(status.storedBytes),
    digest: ({ status }) => status.digest?.slice(0, 19),
    imported: ({ status }) => formatTime(status.importedAt),
    source: sourceOf,
  },
};

export async function showImport(command: Command, work: (bar: ProgressBar) => Promise<Image>): Promise<void> {
  const image = await work(new ProgressBar()).finally(clearLine);
  const { digest, checksum, size, storedBytes, type = 'disk' } = image.status;
  printWarnings(importWarnings(image.status));
  if (printData(command, image)) return;
  console.log(
    `${image.metadata.name} is ready: ${IMAGE_NOUNS[type]} of ${sizeOf(size)}, stored in ${sizeOf(storedBytes)}`,
  );
  console.log(`${digest}${checksum ? ', verified' : '; no checksum was given to verify it against'}`);
}

type AddOptions = Pick<ImageSpec, 'type' | 'checksum' | 'arch' | 'mirror' | 'proxy' | 'ca'> & { replace?: boolean };

async function add(name: string, given: string | undefined, options: AddOptions, command: Command): Promise<void> {
  const { replace, ca: caFile, ...rest } = options;
  const source = given ?? name;
  if (given === undefined && !isOfficial(name))
    command.error(
      `error: "${name}" is no official image, so give a URL or a file too. ${didYouMean(name, officialNames)}`,
    );
  const from = isOfficial(source) ? { official: source } : isHttpUrl(source) ? { url: source } : undefined;
  if (!from) {
    if (rest.mirror || rest.proxy || caFile)
      command.error('error: --mirror, --proxy and --ca are for downloads, not files');
    return showImport(command, (bar) => uploadImage(connect(), name, source, { ...rest, replace }, bar));
  }
  const spec = { ...from, ...rest, ca: caFile && decodeText(await readInput(caFile)) };
  await showImport(command, (bar) => fetchImage(connect(), name, 'add', { spec, replace }, bar));
}

export function addImageCommands(program: Command): Command {
  const image = addKindCommand(program, view);
  const arch = (): Option => new Option('--arch <arch>', 'the architecture that it is for').choices(imageArch.options);

  image
    .command('add <name>')
    .argument('[source]', 'a URL that the server fetches, a file to upload, or an official image; by default the name')
    .description('Put a raw or qcow2 image, compressed or not, in the library. A failure stores nothing.')
    .option('--checksum <checksum>', 'sha256:HEX, sha512:HEX, or the URL of a checksum list')
    .addOption(new Option('--type <type>', "a disk, or an installer's kernel or initrd").choices(imageType.options))
    .addOption(arch())
    .option('--mirror <url>', "a copy of an official image's download site")
    .option('--proxy <url>', "an HTTP proxy; by default the server's http_proxy and https_proxy")
    .option('--ca <file>', 'PEM certificates to trust besides the public authorities')
    .option('--replace', 'replace an image of that name; workflows that exist keep the old content')
    .addHelpText(
      'after',
      examples(
        'ingot image add debian-13',
        'ingot image add base https://images.example/os.raw.zst --checksum https://images.example/SHA256SUMS',
        'ingot image add base ./os.qcow2 --replace',
        'ingot image add installer-kernel ./linux --type kernel',
      ),
    )
    .action(add);

  image
    .command('refresh <name>')
    .description('Fetch an image again, for a newer build. Workflows that exist keep the old content.')
    .addHelpText('after', examples('ingot image refresh debian-13'))
    .action((name: string, _: unknown, command: Command) =>
      showImport(command, (bar) => fetchImage(connect(), name, 'refresh', {}, bar)),
    );

  image
    .command('wait <name>')
    .description('Wait until an applied image is ready. Exits 0 only if it is.')
    .option('--timeout <duration>', 'give up after this long', durationArgument)
    .addHelpText('after', examples('ingot apply -f images.yaml && ingot image wait debian-13'))
    .action((name: string, { timeout }: { timeout?: number }, command: Command) => {
      const signal = signalAfter(timeout);
      return showImport(command, (bar) => awaitImage(connect(), name, bar, signal));
    });

  addMoveCommand(image);

  image
    .command('official')
    .description('List the cloud images that `add` knows by name.')
    .addOption(arch())
    .addHelpText('after', examples('ingot image official --arch aarch64'))
    .action((options: Pick<ImageSpec, 'arch'>, command: Command) => {
      const items = officialNames.map((name) => ({ name, ...officialImage(name, options.arch) }));
      print(command, { items }, items, { name: ({ name }) => name, url: ({ url }) => url });
    });
  return image;
}
