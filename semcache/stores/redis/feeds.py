"""The Lua scripts that append to a feed, read it and purge it. A feed is a Redis list.

The first item is a head, `1 BIRTH EDITION FIRST`: the format, a random name for this list, how
often it has been purged, and the number of its oldest record. Each other item is the time that
it expires (13 digits), its owner in MessagePack, and the record. A purged item is left empty, so
that the others keep their numbers.

A stream would keep a deleted record's text in memory and in snapshots, and would need a second
key for the head, which could be evicted without it.
"""

from semcache.stores.redis.router import Script
from semcache.stores.redis.scripts import ALWAYS, COVERS, NOW, SERVER_ID, STORES

# The start of each script. It reads the head, and `birth` is nil if there is no feed.
_FEED = f"""{NOW}
local key = KEYS[1]
local head = redis.pcall('LINDEX', key, 0)
local birth, edition, first = (type(head) == 'string' and head or ''):match('^1 (%x+) (%d+) (%d+)$')

local function live(item)
  return (tonumber(item:sub(1, 13)) or 0) > now
end

local function items(from, count)
  local index = math.max(from - first, 0)
  return redis.call('LRANGE', key, index + 1, index + count), first + index
end

-- Drop `excess` records and then some dead ones from the old end, and write the head.
local function trim(excess)
  local drop = math.max(excess, 0)
  for _ = 1, 100 do
    local item = redis.call('LINDEX', key, drop + 1)
    if not item or live(item) then break end
    drop = drop + 1
  end
  redis.call('LTRIM', key, drop, -1)
  redis.call('LSET', key, 0, string.format('1 %s %d %d', birth, edition, first + drop))
end
"""

# Adds a record. ARGV has its owner and bytes, its lifetime, the limit, and a name for a new list.
_APPEND = f"""{_FEED}
if not birth then
  birth, edition, first = ARGV[4], 0, 0
  redis.call('UNLINK', key)
  redis.call('RPUSH', key, '')
  redis.call('PEXPIRE', key, ARGV[2])
end
local length = redis.call('RPUSH', key, string.format('%013d', now + ARGV[2]) .. ARGV[1])
trim(length - 1 - ARGV[3])
redis.call('PEXPIRE', key, ARGV[2], 'GT')
"""
APPEND = Script(STORES + _APPEND)
APPEND_EVEN_IF_FULL = Script(ALWAYS + _APPEND)

# Returns the generation, the number reached and the next records. ARGV has the generation and the
# number of the last read, and a count. A new generation is read from its start.
READ = Script(f"""{ALWAYS}{SERVER_ID}{_FEED}
if not birth then return false end
local generation = id .. birth .. edition
local number, count, records = ARGV[1] == generation and ARGV[2] or 0, tonumber(ARGV[3]), {{}}
repeat
  local batch, from = items(number, count - #records)
  for _, item in ipairs(batch) do
    local ok, start = pcall(cmsgpack.unpack_one, item, 13)
    if ok and live(item) then table.insert(records, start < 0 and '' or item:sub(start + 1)) end
  end
  number = from + #batch
until #batch == 0 or #records >= count
return {{generation, number, records}}
""")

# Counts or removes an owner's records, 500 at a time. ARGV has the owner, 1 to remove them, and the
# number to go on from. Returns the next such number or -1, and the live records and their bytes.
SURVEY = Script(f"""{ALWAYS}{_FEED}{COVERS}
if not birth then return {{-1, 0, 0}} end
local filter, records, bytes, removed = cmsgpack.unpack(ARGV[1]), 0, 0, false
local batch, from = items(ARGV[3], 500)
for i, item in ipairs(batch) do
  local ok, _, owner = pcall(cmsgpack.unpack_one, item, 13)
  if ok and type(owner) == 'table' and covers(filter, owner) then
    if live(item) then records, bytes = records + 1, bytes + #item end
    if ARGV[2] == '1' then
      redis.call('LSET', key, from - first + i, '')
      removed = true
    end
  end
end
if removed then
  edition = edition + 1
  trim(0)
  if redis.call('LLEN', key) == 1 then redis.call('DEL', key) end
end
return {{#batch > 0 and from + #batch or -1, records, bytes}}
""")
