"""An endless load that keeps Python in its extension modules, which are C code by many other authors."""
import bz2
import decimal
import hashlib
import lzma
import pickle
import sqlite3
import xml.etree.ElementTree as tree
import zlib

database = sqlite3.connect(":memory:")
database.execute("create table t(a integer primary key, b text)")
text = " ".join(str(i * 7919 % 1009) for i in range(400)).encode()
while True:
    database.executemany("insert into t(b) values (?)", [(str(i * 31 % 97),) for i in range(40)])
    database.execute("select b, count(*) from t where b like '%1%' group by b order by 2").fetchall()
    database.execute("delete from t")
    bz2.decompress(bz2.compress(text, 1))
    lzma.decompress(lzma.compress(text[:300], preset=0))
    zlib.decompress(zlib.compress(text))
    hashlib.pbkdf2_hmac("sha256", text, b"salt", 50)
    decimal.Decimal(2).sqrt().ln().exp()
    pickle.loads(pickle.dumps([node.tag for node in tree.fromstring("<a>" + "<b c='d'>e</b>" * 60 + "</a>")]))
