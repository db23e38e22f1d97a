import type { FirstBootFormat } from '../format.ts';
import { mayAllowLogin } from './files.ts';
import { networkFilesOf } from './network-files.ts';
import { renderCloudInit } from './render.ts';
import { reportingVendorData } from './report.ts';

export const cloudInitFormat: FirstBootFormat = {
  name: 'cloud-init',
  field: 'cloudInit',
  factsAdded: (source) => (source?.networkConfig ? ['hostname', 'arch'] : ['hostname', 'arch', 'network']),
  render: renderCloudInit,
  hasUserText: ({ userData }) => userData !== '' && userData !== '#cloud-config\n{}\n',
  missingLogin: (files) =>
    mayAllowLogin(files) ? undefined : { field: 'spec.cloudInit.userData', hint: 'Give it ssh_authorized_keys' },
  seed: ({ userData, metaData, networkConfig }, report) => ({
    'user-data': userData,
    'meta-data': metaData,
    'network-config': networkConfig,
    'vendor-data': report && reportingVendorData(report),
  }),
  networkFiles: networkFilesOf,
  describeReport: (errors) =>
    errors.length === 0 ? 'cloud-init finished' : `cloud-init reported: ${errors.join('; ')}`,
};
