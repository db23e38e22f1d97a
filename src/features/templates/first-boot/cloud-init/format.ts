import type { TemplateCloudInit } from '../../../../contract/schema/template.ts';
import type { FirstBootFormat } from '../format.ts';
import { type CloudInitFiles, mayAllowLogin } from './files.ts';
import { networkFilesOf } from './network-files.ts';
import { renderCloudInit } from './render.ts';
import { reportingVendorData } from './report.ts';

export const cloudInitFormat: FirstBootFormat<TemplateCloudInit, CloudInitFiles> = {
  name: 'cloud-init',
  field: 'cloudInit',
  factsAdded: (source) => (source?.networkConfig ? ['hostname', 'arch'] : ['hostname', 'arch', 'network']),
  render: renderCloudInit,
  hasUserText: ({ userData }) => userData !== '' && userData !== '#cloud-config\n{}\n',
  missingLogin: (files) =>
    mayAllowLogin(files) ? undefined : { field: 'spec.cloudInit.userData', hint: 'Give it ssh_authorized_keys' },
  preview: (cloudInit) => ({ cloudInit }),
  seed: (files, { network }, report) => ({
    seed: {
      'user-data': files.userData,
      'meta-data': files.metaData,
      'network-config': files.networkConfig,
      'vendor-data': report && reportingVendorData(report),
    },
    networkFiles: networkFilesOf(files, network),
  }),
  evidence: {
    describe: (errors) => (errors.length === 0 ? 'cloud-init finished' : `cloud-init reported: ${errors.join('; ')}`),
  },
};
