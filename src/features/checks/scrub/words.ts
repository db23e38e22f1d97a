// The only words that a report takes from a BMC's paths and messages. Add one if a report loses too much without it.

const words = (list: string): Set<string> => new Set(list.trim().split(/\s+/));

export const MAKERS = words(
  'ami asrock asus cisco dell fujitsu gigabyte hp hpe intel lenovo nvidia openbmc supermicro',
);

/** The parts of the names of resources and actions. None is a usual host name. */
export const PATH_WORDS = words(`
  account accounts action actions attributes baseboard bios bmc boot cd cfg chassis computer config configuration dell
  dgx disk drac dvd eid eject embedded ethernet ext floppy hgx hpe i image import info insert integrated interfaces iso
  job jobs json lo manager managers media members mon monitor monitors mount nic odata oem page pending properties rdoc
  redfish remote removable reset sd self service session sessions settings skip slot smc system systems task tasks top
  un usb v virtual vm
`);

/** The words of the messages of DMTF's registry, of vendors and of ipmitool. */
export const MESSAGE_WORDS = words(`
  a able about accept acceptable accepted access action actions active address after again against algorithm all
  allowable allowed already an and another answer any applied apply are argument as at attach attached attempt
  attempted attribute auth authcode authentication authorization authorized available bad base be because been before
  being between bios bmc body boot busy but by can cancelled cannot capabilities cd certificate change changed changes
  channel chassis check cipher code command complete completed completion component condition configuration conflict
  connect connected connection contains context continuous control correct could create created critical current
  currently cycle data denied destination detached detected device did different disabled disconnected do does down
  download drive due duplicate during dvd eject ejected empty enabled encountered end enough error errors establish
  etag exceeded exceeds exception exist exists expected extended fail failed failure field file first for forbidden
  force format found from full future gateway general get graceful has have header hmac host html http https id if
  illegal image implemented import in incorrect indicates information initialization insert inserted installed instead
  insufficient integrity interface internal into invalid ipmi ipmitool is issuing it its job json key later legacy
  length level licence license limit list local location locked login lookup malformed manager match matching maximum
  may media message method missing mode modified modify more mount mounted must name need needed needs network new no
  node none not number object occurred of off ok on once one only open operation operational option or other out
  override parameter parameters password patch pending perform performed permission please possible post power powered
  powering precondition present privilege privileges process processing progress properties property protected
  protocol provided put pxe rakp range raw reached read ready received redfish refused registry remote remove request
  requested require required requires reset resource resources respond response restart resubmit retry rmcp role
  running seconds see send server service session sessions set setting settings share should shutdown soft source
  space specified started state status still success successful successfully such supplied support supported system
  target task temporarily than that the there this time timeout title to too transfer try type uefi unable
  unauthorized unavailable unexpected unknown unsupported up update uri url use used user using v2 valid value values
  virtual wait warning was were when which while will with without writable write wrong
`);
