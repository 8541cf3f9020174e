"""The Lua that makes each operation on entries, tokens and locks one atomic step.

| Key                         | Value                                               |
| PREFIX:{SPACE}:e:HASH       | server id, then the record of `stores.records`      |
| PREFIX:{SPACE}:n:PATH, b, m | server id, 16 random hex digits, any writers' marks |
| the token's key + " lease"  | sorted set: holder to the time that its lease ends  |
| PREFIX:{SPACE}:f:HASH       | a lock's holder                                     |

The server id is the start of the replication id, which a restart or a promotion replaces. Both
can bring deleted keys back, so a value that starts with another id counts as missing.
"""

from semcache.stores.optional import MAX_MARKS
from semcache.stores.redis.link import Script

ID_LENGTH = 10
_TOKEN_LENGTH = ID_LENGTH + 16
_MARK_LENGTH = 17

# A full server refuses a script with no flags. It must still serve hits and take invalidations.
READS = "#!lua flags=no-writes\n"
STORES = "#!lua\n"
INVALIDATES = "#!lua flags=allow-oom\n"

SERVER_ID = f"""
local info = redis.call('INFO', 'replication')
if not info:find('role:master', 1, true) then
  return redis.error_reply('READONLY this server is a replica')
end
local _, at = info:find('master_replid:', 1, true)
local id = info:sub(at + 1, at + {ID_LENGTH})
"""

NOW = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
"""

COVERS = """
local function covers(filter, owner)
  for field = 1, 4 do
    if filter[field] ~= nil and filter[field] ~= owner[field] then return false end
  end
  return true
end
"""

_CURRENT = f"""
local function current(key)
  local value = redis.pcall('GET', key)
  return type(value) == 'string' and value:sub(1, {ID_LENGTH}) == id and value
end
"""

# The fields after the payload, which cmsgpack can't read: stamps, fetched_at, expires_at, owner.
_FIELDS = f"""
local function fields(value, count)
  local version, _, _, _, _, _, bin = value:byte({ID_LENGTH} + 1, {ID_LENGTH} + 7)
  assert(version == 1)
  local size, start = struct.unpack('>I' .. 2 ^ (bin - 0xc4), value, {ID_LENGTH} + 8)
  return select(2, cmsgpack.unpack_limit(value, count, start - 1 + size))
end
"""

# ARGV[1] is the prefix. ARGV[2] is the one space whose tokens are here, or empty for all spaces.
_CHANGED = """
local function key_of(name)
  local colon = name:find(':', 1, true)
  local space = name:sub(1, colon - 1)
  if ARGV[2] == '' or ARGV[2] == space then
    return ARGV[1] .. ':{' .. space .. '}' .. name:sub(colon)
  end
end
local function changed(stamps, known)
  for name, value in pairs(stamps) do
    local key = key_of(name)
    if key then
      if redis.pcall('GET', key) ~= value then return name end
    elseif known and known[name] and known[name] ~= value then
      return name
    end
  end
end
"""

# An entry's id was checked against its tokens' when it was put, so equal values are enough here.
GET = Script(f"""{READS}{SERVER_ID}{_CURRENT}{_FIELDS}{_CHANGED}
local value = current(KEYS[1])
if not value then return false end
local ok, name = pcall(function() return changed((fields(value, 1))) end)
if not ok then return false end
return name and {{name, value}} or value
""")

# ARGV[3] is the record, ARGV[4] the lifetime.
PUT = Script(f"""{STORES}{SERVER_ID}{_CURRENT}{_FIELDS}{_CHANGED}
local value = id .. ARGV[3]
local stamps, fetched_at = fields(value, 2)
for name, stamp in pairs(stamps) do
  local key = key_of(name)
  if key and current(key) ~= stamp then return 0 end
end
local ok, newer = pcall(function()
  local old_stamps, old_fetched_at = fields(current(KEYS[1]), 2)
  return old_fetched_at > fetched_at and not changed(old_stamps, stamps)
end)
if ok and newer then return 0 end
redis.call('SET', KEYS[1], value, 'PX', ARGV[4])
for name in pairs(stamps) do
  local key = key_of(name)
  if key then redis.call('PEXPIRE', key, ARGV[4], 'GT') end
end
return 1
""")

# For an entry's tokens on another shard: the position of one that isn't its ARGV, or 0.
_CHECK = f"""{SERVER_ID}{_CURRENT}
for i, key in ipairs(KEYS) do
  if current(key) ~= ARGV[i] then return i end
end
"""
CHECK = Script(f"{READS}{_CHECK} return 0")
CHECK_AND_KEEP = Script(f"""{STORES}{_CHECK}
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, ARGV[#ARGV], 'GT') end
return 0
""")

# The time goes into a new value so that a command sent twice can't bring a deleted value back.
STAMP = Script(f"""{STORES}{SERVER_ID}{_CURRENT}
for _, key in ipairs(KEYS) do
  if redis.call('ZCARD', key .. ' lease') > 0 then return false end
end
local time = redis.call('TIME')
local fresh = id .. redis.sha1hex(ARGV[1] .. time[1] .. time[2]):sub(1, 16)
local values = {{}}
for i, key in ipairs(KEYS) do
  values[i] = current(key)
  if values[i] and #values[i] == {_TOKEN_LENGTH} then
    redis.call('PEXPIRE', key, ARGV[2], 'GT')
  else
    values[i] = fresh
    redis.call('SET', key, fresh, 'PX', ARGV[2])
  end
end
return values
""")

DELETE = Script(f"{INVALIDATES}for _, key in ipairs(KEYS) do redis.call('UNLINK', key) end")

# Has the lease of ARGV[1] on a token end in ARGV[2] ms. A set lasts as long as its last lease.
_HOLD = f"""{INVALIDATES}{NOW}
local function hold(key)
  local leases = key .. ' lease'
  redis.call('ZADD', leases, now + ARGV[2], ARGV[1])
  redis.call('ZREMRANGEBYSCORE', leases, '-inf', now)
  local last = redis.call('ZRANGE', leases, -1, -1, 'WITHSCORES')[2]
  if last then redis.call('PEXPIREAT', leases, tonumber(last)) end
end
"""

HOLD = Script(f"""{_HOLD}
for _, key in ipairs(KEYS) do redis.call('UNLINK', key) end
for _, key in ipairs(KEYS) do hold(key) end
""")

_MARK = f"""{_HOLD}
local mark = '+' .. redis.sha1hex(ARGV[1]):sub(1, {_MARK_LENGTH - 1})
local function marked(key)
  local value = redis.pcall('GET', key)
  if type(value) == 'string' then return value, value:find(mark, 1, true) end
end
"""

# If the lease lapsed before this renewal, an older release may have stamped with the marked value.
SUSPEND = Script(f"""{_MARK}
for _, key in ipairs(KEYS) do
  local value, at = marked(key)
  if value and not at and #value < {_TOKEN_LENGTH + MAX_MARKS * _MARK_LENGTH} then
    redis.call('APPEND', key, mark)
  elseif not at or (tonumber(redis.call('ZSCORE', key .. ' lease', ARGV[1])) or 0) <= now then
    redis.call('UNLINK', key)
  end
  hold(key)
end
""")

RESUME = Script(f"""{_MARK}
for _, key in ipairs(KEYS) do
  local value, at = marked(key)
  if at then
    redis.call('SET', key, value:sub(1, at - 1) .. value:sub(at + #mark), 'KEEPTTL')
  else
    redis.call('UNLINK', key)
  end
  hold(key)
end
""")

LOCK = Script(f"""{STORES}
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
""")

UNLOCK = Script(f"""{INVALIDATES}
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
""")

# The tool and size of each entry that the owner in ARGV[1] covers. Removes them if ARGV[2] is 1.
SURVEY = Script(f"""{INVALIDATES}{_FIELDS}{COVERS}
local filter, found = cmsgpack.unpack(ARGV[1]), {{}}
for _, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key)
  local ok, _, _, _, owner = pcall(fields, value, 4)
  if ok and type(owner) == 'table' and covers(filter, owner) then
    table.insert(found, {{owner[4] or '', #key + #value}})
    if ARGV[2] == '1' then redis.call('UNLINK', key) end
  end
end
return found
""")

# The value of each entry that the owner in ARGV[1] covers, until a megabyte has been read.
LIST = Script(f"""{READS}{_FIELDS}{COVERS}
local filter, found, bytes = cmsgpack.unpack(ARGV[1]), {{}}, 0
for i, key in ipairs(KEYS) do
  local value = redis.pcall('GET', key) or ''
  local ok, _, _, _, owner = pcall(fields, value, 4)
  found[i] = ok and type(owner) == 'table' and covers(filter, owner) and value
  bytes = bytes + #value
  if bytes > 2 ^ 20 then break end
end
return found
""")

# The server id, and then the value of each token that is current.
TOKENS = Script(f"""{READS}{SERVER_ID}{_CURRENT}
local values = {{id}}
for i, key in ipairs(KEYS) do values[i + 1] = current(key) or '' end
return values
""")
