import com.dianping.cat.Cat;
import com.dianping.cat.message.Transaction;
import java.util.HashMap;
import java.util.Map;

/** A shop that reports to the server at args[0], and runs until it is killed. */
public class Shop {
    public static void main(String[] args) throws Exception {
        Cat.initializeByDomain("java-shop", 2280, 8080, args[0]);
        for (int i = 0; i < 50; i++) {
            browse(i % 10 == 0 ? "500" : Transaction.SUCCESS);
        }
        importRows();
        buy();
        Thread.currentThread().join();
    }

    static void browse(String status) {
        Transaction page = Cat.newTransaction("URL", "/\u5546\u54c1");
        Transaction query = Cat.newTransaction("SQL", "items.find");
        Cat.logEvent("Cart", "view");
        query.setStatus(Transaction.SUCCESS);
        query.complete();
        page.setStatus(status);
        page.complete();
    }

    /** Makes a tree that the client has to cut, at every depth. It fails, so that sampling keeps it. */
    static void importRows() {
        Transaction job = Cat.newTransaction("Import", "job");
        Cat.logError(new IllegalArgumentException("a bad row"));
        Transaction file = Cat.newTransaction("Import", "file");
        for (int row = 0; row < 6000; row++) {
            Transaction insert = Cat.newTransaction("Import", "row");
            for (int cell = 0; cell < (row < 3000 ? 3 : 0); cell++) {
                Cat.logEvent("Import", "cell");
            }
            insert.setStatus(Transaction.SUCCESS);
            insert.complete();
        }
        file.setStatus("incomplete");
        file.complete();
        job.setStatus("incomplete");
        job.complete();
    }

    /** Calls a service, which is another thread under another domain. */
    static void buy() throws Exception {
        Headers headers = new Headers();
        Transaction page = Cat.newTransaction("URL", "/buy");
        Cat.logMetricForCount("orders", 3);
        Cat.logRemoteCallClient(headers, "java-stock");
        Thread service = new Thread(() -> {
            Transaction call = Cat.newTransaction("Service", "reserve");
            Cat.getManager().getThreadLocalMessageTree().setDomain("java-stock");
            Cat.logRemoteCallServer(headers);
            Cat.logError(new IllegalStateException("sold out"));
            call.setStatus("sold out");
            call.complete();
        });
        service.start();
        service.join();
        page.setStatus("409");
        page.complete();
    }

    static class Headers implements Cat.Context {
        private final Map<String, String> values = new HashMap<>();

        public void addProperty(String key, String value) {
            values.put(key, value);
        }

        public String getProperty(String key) {
            return values.get(key);
        }
    }
}
